"""A small ACP agent. Usage: scripted_agent.py FOLDER

FOLDER/script.json holds its settings and its `turns`: one list of moves for each prompt, across
all its starts. It appends each message that it gets to FOLDER/heard.jsonl.
"""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

FOLDER = Path(sys.argv[1])
REMINDER = "You ended with no report"
HEARD = FOLDER / "heard.jsonl"
SCRIPT = json.loads((FOLDER / "script.json").read_text())


class CancelledError(Exception):
    pass


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline() or sys.exit()
    with HEARD.open("a") as heard:
        heard.write(line)
    return json.loads(line)


class Moves:
    """What a turn can do. A move that returns something ends the turn with that answer."""

    def __init__(self, session):
        self.session = session

    def update(self, kind, fields):
        update = {"sessionUpdate": kind, **fields}
        send(method="session/update", params={"sessionId": self.session, "update": update})

    def say(self, text):
        self.update("agent_message_chunk", {"content": {"type": "text", "text": text}})

    def tool(self, call, command, late=None):
        """Announce a call, ask for it by its id alone, and run `command` if it is allowed."""
        named = {"toolCallId": uuid.uuid4().hex}
        self.update("tool_call", {"title": "A tool"} | named | call)
        kinds = SCRIPT.get("options", ["allow_always", "reject_once", "allow_once"])
        options = [{"optionId": str(n), "name": "?", "kind": kind} for n, kind in enumerate(kinds)]
        params = {"sessionId": self.session, "toolCall": named, "options": options}
        send(id="asking", method="session/request_permission", params=params)
        if late:
            self.update("tool_call_update", named | late)
        cancelled = False
        while (message := receive()).get("id") != "asking":
            cancelled |= message.get("method") == "session/cancel"
        option = message["result"]["outcome"].get("optionId")
        allowed = option and kinds[int(option)].startswith("allow")
        if allowed:
            self.shell(command)
        self.update("tool_call_update", named | {"status": "completed" if allowed else "failed"})
        if cancelled:
            raise CancelledError

    def shell(self, command):
        subprocess.run(command, shell=True, stdin=subprocess.DEVNULL)

    def idle(self):
        while receive().get("method") != "session/cancel":
            pass
        raise CancelledError

    def exit(self, code):
        os._exit(code)

    def end(self, answer):
        return answer


def prompt(params):
    moves, turns = Moves(params["sessionId"]), SCRIPT["turns"]
    heard = HEARD.read_text()
    number = heard.count('"method": "session/prompt"') - heard.count(REMINDER) - 1
    if REMINDER in params["prompt"][0]["text"]:
        moves.say(SCRIPT.get("when_reminded", "Done."))
        return {"result": {"stopReason": "end_turn"}}
    try:
        for name, *arguments in turns[min(number, len(turns) - 1)]:
            if answer := getattr(moves, name)(*arguments):
                return answer
    except CancelledError:
        return {"result": {"stopReason": "cancelled"}}
    return {"result": {"stopReason": "end_turn"}}


def answer(method, params):
    if method in SCRIPT.get("answers", {}):
        return SCRIPT["answers"][method]
    match method:
        case "initialize":
            able = {"loadSession": SCRIPT.get("loads", False)}
            return {"result": {"protocolVersion": 1, "agentCapabilities": able}}
        case "session/new":
            return {"result": {"sessionId": uuid.uuid4().hex}}
        case "session/load":
            Moves(params["sessionId"]).say("History, replayed.\n")
        case "session/prompt":
            return prompt(params)
    return {"result": {}}


while True:
    request = receive()
    if "id" in request and "method" in request:
        send(id=request["id"], **answer(request["method"], request["params"]))
