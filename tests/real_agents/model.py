"""The scripted model, with what other people's agents ask of one besides."""

import json

from tests.model_server import ModelServer, _Handler, _responses, say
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
    body = request.body.get("request", request.body)
    shaped = "format" in (body.get("text") or {})
    return b"title" in request.raw.lower() and (shaped or not body.get("tools"))


class Handler(_Handler):
    def do_POST(self):  # noqa: N802
        if not self.path.startswith("/mcp/"):
            super().do_POST()
        elif "id" in (request := json.loads(self._body())):
            self._send_json(200, mcp_server.answer(self.path.removeprefix("/mcp/"), request), {})
        else:
            self._start(202, {"Content-Length": "0"})

    def do_GET(self):  # noqa: N802
        self._start(405, {"Content-Length": "0"})

    def _body(self):
        return self.rfile.read(int(self.headers.get("content-length", 0)))

    def _answer(self, request, answer):
        if ":streamGenerateContent" in self.path:
            self._answer_as_gemini(answer)
        elif answer.calls and "/" in answer.calls[0][0]:
            self._call_in_namespace(*answer.calls[0], answer)
        else:
            super()._answer(request, answer)

    def _call_in_namespace(self, tool, given, answer):
        """Codex groups a server's tools. A script names one as `namespace/tool`."""
        namespace, name = tool.split("/")
        made = (f"call_{len(self.server.requests)}", name, json.dumps(given))
        _, events, last_events = _responses(answer, [made], "scripted")
        for event in events:
            event.get("item", {})["namespace"] = namespace
        self._stream(events + last_events)

    def _answer_as_gemini(self, answer):
        parts = [{"functionCall": {"name": tool, "args": given}} for tool, given in answer.calls]
        content = {"role": "model", "parts": parts or [{"text": answer.text}]}
        event = {"candidates": [{"content": content, "finishReason": "STOP"}]}
        self._stream([{"response": event} if "v1internal" in self.path else event])

    def _stream(self, events):
        self._start(200, {"Content-Type": "text/event-stream"})
        for event in events:
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
