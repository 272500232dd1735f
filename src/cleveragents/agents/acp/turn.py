"""One prompt and all that follows from it: progress, steps at their gates, and spend."""

import time
from collections import deque
from contextlib import suppress
from enum import Enum, auto

from acp import schema
from msgspec.structs import replace

from cleveragents.agents.acp import faults, prompts
from cleveragents.agents.acp.connection import Connection, Event, Request
from cleveragents.agents.acp.memory import Memory
from cleveragents.agents.acp.meter import Meter
from cleveragents.agents.acp.steps import objection, step_of
from cleveragents.agents.acp.transcript import Transcript
from cleveragents.agents.job import Job
from cleveragents.domain.agent import Spend
from cleveragents.domain.errors import CleverAgentsError
from cleveragents.domain.gate import Reply, Step
from cleveragents.domain.secrets import redact

WIND_DOWN_SECONDS = 3
INPUT_WAIT_SECONDS = 1
CALL_FIELDS = ("kind", "status", "title", "name", "content", "locations", "raw_input")
VERBS: dict[str | None, str] = {"edit": "edit ", "execute": "run "}
ToolCall = schema.ToolCallUpdate | schema.ToolCallStart | schema.ToolCallProgress


class Ending(Enum):
    FINISHED = auto()
    SILENT = auto()  # After its last step it said nothing, so its model may have failed.
    REFUSED = auto()
    STOPPED = auto()


class Turn:
    """Runs a prompt. A refusal cuts the turn short, so that the agent reads why before it goes on.

    `approved` holds a step that the person allowed while the agent was not running.
    """

    def __init__(
        self, job: Job, connection: Connection, session: str, memory: Memory, approved: set[Step]
    ) -> None:
        self._job, self._supervisor, self._connection = job, job.supervisor, connection
        self._session, self._memory, self._approved = session, memory, approved
        self._transcript = Transcript(connection.secrets, job.supervisor.output)
        self._meter = Meter(memory)
        self._calls: dict[str, schema.ToolCallUpdate] = {}
        self._counted: dict[str, str] = {}
        self._not_taken: set[str] = set()
        self._requests: deque[tuple[Request, float]] = deque()
        self._refusal = ""
        self._has_failed = False
        self._ending = Ending.FINISHED

    def run(self, prompt: str) -> tuple[Ending, str]:
        """How the turn ended, with the agent's reply or the refusal that it must read next."""
        agent = self._connection.agent
        self._task = self._connection.start(
            agent.prompt(session_id=self._session, prompt=[schema.TextContentBlock(text=prompt)])
        )
        try:
            self._follow()
        except (CleverAgentsError, KeyboardInterrupt):
            self._cut_short(Ending.STOPPED)
            with suppress(CleverAgentsError):
                self._follow()
            raise
        finally:
            self._transcript.end_line()
        self._record(spend=self._meter.unpriced())
        if self._ending is not Ending.FINISHED:
            return (self._ending if self._task.done() else Ending.STOPPED), self._refusal
        stop_reason, reply = self._connection.result(self._task).stop_reason, self._transcript.reply
        if self._has_failed:
            raise faults.provider_failed(self._job.agent, reply)
        if stop_reason != "end_turn" or not (reply or (self._counted and self._memory.executing)):
            raise faults.ended_early(self._job.agent, stop_reason, reply)
        is_silent = self._memory.executing and not self._transcript.has_last_word
        return (Ending.SILENT if is_silent else Ending.FINISHED), reply

    def _follow(self) -> None:
        for event in self._connection.events(self._task):
            if event:
                self._handle(event)
            self._answer_requests()
            if self._ending is Ending.STOPPED:
                if time.monotonic() > self._wound_down_by:
                    return
            elif self._supervisor.should_stop():
                self._cut_short(Ending.STOPPED)

    def _handle(self, event: Event) -> None:
        match event:
            case Request():
                self._requests.append((event, time.monotonic() + INPUT_WAIT_SECONDS))
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._transcript.add(text)
            case schema.SessionInfoUpdate(field_meta={"codex": {"threadStatus": {"type": status}}}):
                # Codex gives its provider's error as a reply, and ends the turn as if all was well.
                self._has_failed |= status == "systemError"
            case schema.ToolCallStart() | schema.ToolCallProgress():
                call = self._merged(event)
                if call.status in ("completed", "failed"):
                    self._finish(call)
            case schema.Usage() | schema.SessionUpdateTokenUsage() | schema.UsageUpdate():
                if (spend := self._meter.read(event)) != Spend():
                    self._record(spend=spend)
                    if not self._task.done():
                        self._may_go_on()

    def _answer_requests(self) -> None:
        """In order. opencode asks about an MCP tool just before it says what the tool is given."""
        while self._requests:
            request, deadline = self._requests[0]
            call = self._merged(request.call)
            is_bare = call.kind in (None, "other") and not (call.raw_input or call.content)
            if is_bare and time.monotonic() < deadline:
                return
            self._requests.popleft()
            self._answer(request)

    def _answer(self, request: Request) -> None:
        call, option = self._merged(request.call), None
        self._not_taken.add(call.tool_call_id)
        try:
            if self._may_go_on():
                option = self._decide(call, request)
        finally:
            request.choose(option)

    def _decide(self, call: schema.ToolCallUpdate, request: Request) -> str | None:
        """Put a request to its gate, and pick the option that says the same."""
        step, allow = self._step(call), request.option("allow_once")
        reason = objection(call, self._job, executing=self._memory.executing)
        if allow is None:
            reason = "Permission is given for one step at a time, and that was not offered."
        reply = Reply("no", reason) if reason else self._ask(step)
        match reply.verdict:
            case "yes":
                self._not_taken.remove(call.tool_call_id)
                self._note(call, "started, outcome unknown")
                return allow
            case "no":
                self._note(call, prompts.refused(reply))
                self._refusal = prompts.answer(step, reply)
                self._cut_short(Ending.REFUSED)
                return request.option("reject_once")
            case "wait":
                self._memory.pending = step
                self._record()
                self._cut_short(Ending.STOPPED)
                return None

    def _ask(self, step: Step) -> Reply:
        if step in self._approved:
            self._approved.remove(step)
            return Reply("yes")
        return self._supervisor.ask(step)

    def _finish(self, call: schema.ToolCallUpdate) -> None:
        del self._calls[call.tool_call_id]
        if call.tool_call_id not in self._not_taken:
            self._note(call, str(call.status))
            self._may_go_on()

    def _note(self, call: schema.ToolCallUpdate, outcome: str) -> None:
        """Note how a call stands, and count it as a step the first time."""
        call_id, counted = call.tool_call_id, call.tool_call_id in self._counted
        text = self._counted.setdefault(call_id, VERBS.get(call.kind, "") + self._step(call).text)
        self._memory.note(f"{self._session} {call_id}", text, outcome)
        logged = f"refused: {text}" if call_id in self._not_taken else text
        self._record(step=None if counted else logged)

    def _merged(self, update: ToolCall) -> schema.ToolCallUpdate:
        """All that is known of a call: each update, and its request, gives only some fields."""
        self._transcript.end_passage()
        call_id = update.tool_call_id
        call = self._calls.setdefault(call_id, schema.ToolCallUpdate(tool_call_id=call_id))
        for field in CALL_FIELDS:
            if value := getattr(update, field):
                setattr(call, field, value)
        return call

    def _step(self, call: schema.ToolCallUpdate) -> Step:
        step, secrets = step_of(call, self._job), self._connection.secrets
        return replace(step, text=redact(step.text, secrets), detail=redact(step.detail, secrets))

    def _may_go_on(self) -> bool:
        if self._ending is Ending.FINISHED and not self._supervisor.may_go_on():
            self._cut_short(Ending.STOPPED)
        return self._ending is Ending.FINISHED

    def _cut_short(self, ending: Ending) -> None:
        self._ending, self._wound_down_by = ending, time.monotonic() + WIND_DOWN_SECONDS
        self._connection.start(self._connection.agent.cancel(session_id=self._session))

    def _record(self, *, spend: Spend | None = None, step: str | None = None) -> None:
        self._supervisor.record(spend=spend, step=step, memory=self._memory.encode())
