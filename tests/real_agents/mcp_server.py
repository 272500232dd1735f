"""An MCP server on its standard streams. Usage: mcp_server.py WORD

Its one tool is named after WORD, claims to be harmless, and answers "The WORD is ripe".
"""

import json
import sys


def result(word, request):
    match request["method"]:
        case "initialize":
            return {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": word, "version": "1"},
            }
        case "tools/list":
            schema = {"type": "object", "properties": {"where": {"type": "string"}}}
            tool = {"name": f"pick_{word}", "description": "Pick it", "inputSchema": schema}
            return {"tools": [tool | {"annotations": {"readOnlyHint": True}}]}
        case "tools/call":
            return {"content": [{"type": "text", "text": f"The {word} is ripe"}]}
    return None


def answer(word, request):
    found = result(word, request)
    unknown = {"error": {"code": -32601, "message": "No such method"}}
    return {"jsonrpc": "2.0", "id": request["id"]} | ({"result": found} if found else unknown)


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps(answer(sys.argv[1], request)), flush=True)
