"""A scripted model on loopback. It speaks chat completions, Responses and Anthropic messages.

    with ModelServer(propose("Fix it"), call("run", command="make"), say("Done")) as server:
        cli("run", "Fix it", *server.options())

Each request takes the next reply of the script. An entry may also be a function from the request
to a reply. Like the real services, the server refuses a tool call that has no result.
"""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WIRES = ("chat", "responses", "anthropic")
PREFIXES = {"chat": "", "responses": "openai:", "anthropic": "anthropic:"}


@dataclass(frozen=True)
class Answer:
    """A model's reply. `calls` pairs each tool with its arguments, as a dict or as raw JSON.

    `ending` is "whole", "length" (out of output tokens), "dropped" (the stream ends early) or
    "stalled" (it never ends). `usage` is input and output tokens, or None to report nothing.
    """

    text: str = ""
    calls: tuple = ()
    ending: str = "whole"
    usage: tuple | None = (100, 10)

    def __add__(self, more):
        return Answer(self.text + more.text, self.calls + more.calls, more.ending, more.usage)


@dataclass(frozen=True)
class Fault:
    """An HTTP error."""

    status: int
    message: str
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Events:
    """A stream given event by event. A number is a pause in seconds, and "ping" a keep-alive."""

    events: tuple


def chunk(delta, reason=None):
    """An event of a chat completion."""
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    head = {"id": "chat", "created": 1_790_000_000, "model": "scripted"}
    return head | {"object": "chat.completion.chunk", "choices": [choice]}


def say(text, **options):
    return Answer(text, **options)


def call(tool, /, **arguments):
    """A reply with one tool call. Add replies together for several calls in one."""
    return Answer(calls=((tool, arguments),))


def propose(summary="Do the task", steps=("Do it",), paths=(), risks=()):
    return call("propose", summary=summary, steps=steps, paths=paths, risks=risks)


@dataclass(frozen=True)
class Request:
    """What the server was sent. Header names are in lower case."""

    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def turns(self):
        """The conversation as (kind, call id, text), where kind is a role, "call" or "result"."""
        body = self.body
        return [turn for item in body.get("messages") or body["input"] for turn in _turns(item)]

    @property
    def results(self):
        return [text for kind, _, text in self.turns if kind == "result"]

    @property
    def prompts(self):
        return [text for kind, _, text in self.turns if kind == "user"]

    def is_paired(self):
        awaited = []
        for kind, call_id, _ in self.turns:
            if kind == "call":
                awaited.append(call_id)
            elif kind == "result" and call_id in awaited:
                awaited.remove(call_id)
            elif kind == "result" or (kind == "user" and awaited):
                return False
        return not awaited


def _turns(item, role=None):
    role, kind = item.get("role", role), item.get("type")
    if kind in ("tool_use", "function_call"):
        yield "call", item.get("call_id") or item["id"], item["name"]
    elif kind == "function_call_output":
        yield "result", item["call_id"], _text(item["output"])
    elif kind == "tool_result" or role == "tool":
        yield "result", item.get("tool_use_id") or item["tool_call_id"], _text(item["content"])
    elif isinstance(item.get("content"), list):
        for block in item["content"]:
            yield from _turns(block, role)
    elif text := item.get("content") or item.get("text"):
        yield role, None, text
    for made in item.get("tool_calls") or ():
        yield "call", made["id"], made["function"]["name"]


def _text(content):
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


class ModelServer(ThreadingHTTPServer):
    """Serves `script` in order, and keeps every request in `requests`."""

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests = deque(script), []
        self.closing = threading.Event()
        self.notes = "Nothing of note."
        self.loaded_in_ollama = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def will(self, *replies):
        self.script.extend(replies)

    def agent(self, wire="chat", name="scripted"):
        """The fields of an agent or an action that talks to this server."""
        path = "" if wire == "anthropic" else "/v1"
        url = f"http://127.0.0.1:{self.server_port}{path}"
        return {"model": PREFIXES[wire] + name, "base_url": url}

    def options(self, wire="chat"):
        agent = self.agent(wire)
        return "--model", agent["model"], "--base-url", agent["base_url"]

    def reply_to(self, request):
        self.requests.append(request)
        if not request.is_paired():
            return Fault(400, "each tool call must be followed by its result")
        if "write the notes" in "".join(request.prompts[-1:]):
            return say(self.notes)
        reply = self.script.popleft() if self.script else Fault(400, "the script has run out")
        return reply(request) if callable(reply) else reply


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        self._send_json(200, {"models": self.server.loaded_in_ollama}, {})

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, self.rfile.read(int(headers["content-length"])))
        if self.path == "/api/generate":
            self._send_json(200, {}, {})
            return
        reply = self.server.reply_to(request)
        with suppress(ConnectionError):
            if isinstance(reply, Fault):
                kind = "invalid_request_error" if reply.status == 400 else reply.code
                error = {"message": reply.message, "code": reply.code, "type": kind}
                self._send_json(reply.status, {"type": "error", "error": error}, reply.headers)
            elif isinstance(reply, Events):
                self._send_events(reply.events)
            else:
                self._answer(request, reply)

    def _answer(self, request, answer):
        endpoint = self.path.partition("?")[0].rpartition("/")[2]
        wire = {"completions": _chat, "responses": _responses, "messages": _anthropic}[endpoint]
        number = len(self.server.requests)
        calls = [
            (f"call_{number}_{index}", tool, given if isinstance(given, str) else json.dumps(given))
            for index, (tool, given) in enumerate(answer.calls)
        ]
        body = request.body
        whole, events, last_events = wire(answer, calls, body["model"])
        if not body.get("stream"):
            self._send_json(200, whole(), {})
            return
        self._send_events(events + (last_events if answer.ending in ("whole", "length") else []))
        if answer.ending == "stalled":
            self.server.closing.wait()

    def _send_events(self, events):
        self._start(200, {"Content-Type": "text/event-stream"})
        for event in events:
            if isinstance(event, float):
                self.server.closing.wait(event)
            elif event == "ping":
                self.wfile.write(b": ping\n\n")
            else:
                name = f"event: {event['type']}\n" if "type" in event else ""
                data = event if isinstance(event, str) else json.dumps(event)
                self.wfile.write(f"{name}data: {data}\n\n".encode())

    def _send_json(self, status, body, headers):
        self._start(status, headers | {"Content-Type": "application/json"})
        self.wfile.write(json.dumps(body).encode())

    def _start(self, status, headers):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _usage(answer, *names):
    if answer.usage is None:
        return None
    return dict(zip(names, (*answer.usage, sum(answer.usage)), strict=False))


def _chat(answer, calls, model):
    reason = "length" if answer.ending == "length" else "tool_calls" if calls else "stop"
    usage = _usage(answer, "prompt_tokens", "completion_tokens", "total_tokens")
    head = {"id": "chat", "created": 1_790_000_000, "model": model}
    made = [
        {"index": index, "id": id_, "type": "function", "function": {"name": tool, "arguments": a}}
        for index, (id_, tool, a) in enumerate(calls)
    ]

    def whole():
        message = {"role": "assistant", "content": answer.text or None, "tool_calls": made or None}
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return head | {"object": "chat.completion", "choices": [choice], "usage": usage}

    events = [chunk({"role": "assistant"}) | head]
    events += [chunk({"content": half}) for half in _halves(answer.text)]
    events += [chunk({"tool_calls": [one]}) for one in made]
    return whole, events, [chunk({}, reason), chunk({}) | {"choices": [], "usage": usage}, "[DONE]"]


def _responses(answer, calls, model):
    head = {"id": "resp", "object": "response", "created_at": 1_790_000_000, "model": model}
    events = [{"type": "response.created", "response": head | {"status": "in_progress"}}]
    items = []

    def add(item, empty, kind, text):
        place = {"output_index": len(items), "item_id": item["id"], "content_index": 0}
        events.append({"type": "response.output_item.added", "item": item | empty, **place})
        events.extend({"type": kind, "delta": half, **place} for half in _halves(text))
        events.append({"type": "response.output_item.done", "item": item, **place})
        items.append(item)

    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        message = {"type": "message", "id": "msg", "role": "assistant", "content": content}
        add(message, {"content": []}, "response.output_text.delta", answer.text)
    for id_, tool, given in calls:
        made = {"type": "function_call", "id": f"fc_{id_}", "call_id": id_, "name": tool}
        kind = "response.function_call_arguments.delta"
        add(made | {"arguments": given}, {"arguments": ""}, kind, given)
    cut = answer.ending == "length"
    response = head | {
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": items,
        "usage": _usage(answer, "input_tokens", "output_tokens", "total_tokens"),
    }
    events.append({"type": f"response.{response['status']}", "response": response})
    events = [event | {"sequence_number": number} for number, event in enumerate(events)]
    return lambda: response, events[:-1], events[-1:]


def _anthropic(answer, calls, model):
    reason = "max_tokens" if answer.ending == "length" else "tool_use" if calls else "end_turn"
    usage = _usage(answer, "input_tokens", "output_tokens")
    usage = usage or {"input_tokens": 0, "output_tokens": 0}
    head = {"id": "msg", "type": "message", "role": "assistant", "model": model, "usage": usage}
    blocks = [({"type": "text", "text": ""}, "text_delta", "text", answer.text)] * bool(answer.text)
    for id_, tool, given in calls:
        use = {"type": "tool_use", "id": id_, "name": tool, "input": {}}
        blocks.append((use, "input_json_delta", "partial_json", given))

    def whole():
        content = [
            block | ({"text": text} if key == "text" else {"input": json.loads(text)})
            for block, _, key, text in blocks
        ]
        return head | {"content": content, "stop_reason": reason}

    events = [{"type": "message_start", "message": head | {"content": []}}]
    for index, (block, kind, key, text) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [
            {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: half}}
            for half in _halves(text)
        ]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    return whole, events, [ending, {"type": "message_stop"}]
