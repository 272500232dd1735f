"""The scripted model, with what other people's agents ask of one besides."""

import json

from tests.model_server import ModelServer, _Handler, say
from tests.real_agents import mcp_server


class Model(ModelServer):
    """Gives its script in order, then `at_the_end` for ever. It speaks Gemini's format too."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = Handler
        self.at_the_end = say("Done.")
        self.url = f"http://127.0.0.1:{self.server_port}"

    def reply_to(self, request):
        if wants_a_title(request):
            return say("A title")
        self.requests.append(request)
        reply = self.script.popleft() if self.script else self.at_the_end
        return reply(request) if callable(reply) else reply


def wants_a_title(request):
    """Agents name each session with a request of its own: with no tools, or for a set shape."""
    body = request.body
    shaped = "format" in (body.get("text") or {})
    return b"title" in request.raw.lower() and (shaped or not body.get("tools"))


class Handler(_Handler):
    def do_POST(self):
        if not self.path.startswith("/mcp/"):
            super().do_POST()
        elif "id" in (request := json.loads(self._body())):
            self._send_json(200, mcp_server.answer(self.path.removeprefix("/mcp/"), request), {})
        else:
            self._start(202, {"Content-Length": "0"})

    def do_GET(self):
        self._start(405, {"Content-Length": "0"})

    def _body(self):
        return self.rfile.read(int(self.headers["content-length"]))

    def _answer(self, request, answer):
        if ":streamGenerateContent" not in self.path:
            super()._answer(request, answer)
            return
        parts = [{"functionCall": {"name": tool, "args": given}} for tool, given in answer.calls]
        content = {"role": "model", "parts": parts or [{"text": answer.text}]}
        event = {"candidates": [{"content": content, "finishReason": "STOP"}]}
        self._start(200, {"Content-Type": "text/event-stream"})
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
