"""The loop: ask the model, carry out its calls one by one, and save the place after each."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import PurePosixPath

import msgspec
from pydantic_ai.messages import ToolCallPart

from cleveragents.agents.job import Job
from cleveragents.agents.model import context, prompts
from cleveragents.agents.model.connection import Connection, connected
from cleveragents.agents.model.dialogue import Dialogue
from cleveragents.agents.model.files import ToolError
from cleveragents.agents.model.guides import Guides
from cleveragents.agents.model.memory import Memory
from cleveragents.agents.model.overview import overview
from cleveragents.agents.model.providers import keys_in_reach
from cleveragents.agents.model.tools import Prepared, Result, Tools
from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import AgentError
from cleveragents.domain.secrets import redact, secrets_of
from cleveragents.domain.state import Phase

MOST_REMINDERS = 2
FAILURES_BEFORE_A_WARNING, MOST_FAILURES = 3, 7
DESCRIPTION_CHARS, REASON_CHARS = 200, 500
# What a model's own mistakes raise: a missing file, bad JSON, a name that no file can have.
MISTAKES = (ToolError, OSError, ValueError, msgspec.ValidationError)


class ModelAgent:
    """Holds one conversation across both phases, so that nothing is explored twice."""

    def strategize(self, job: Job) -> Strategy | None:
        with _started(job, Phase.STRATEGIZE) as loop:
            for _ in range(1 + MOST_REMINDERS):
                if not isinstance(result := loop.run(), str):
                    return result
                said = _one_line(result)
                loop.tell(prompts.PROPOSE_NOW)
        raise AgentError(
            f"The model {job.agent.model} proposed no strategy. It said: {said}",
            hint="Reword the task, or use a model that can call tools.",
        )

    def execute(self, job: Job) -> str | None:
        with _started(job, Phase.EXECUTE) as loop:
            if not isinstance(report := loop.run(), str):
                return None
            loop.finish()
            return report.strip()


@contextmanager
def _started(job: Job, phase: Phase) -> Iterator["_Loop"]:
    """All that the model starts, and every MCP server, ends with this block."""
    of_servers = (each for s in job.mcp_servers.values() for each in secrets_of(s, os.environ))
    job = replace(job, sandbox=job.sandbox.blanking((*keys_in_reach(job.agent), *of_servers)))
    with ExitStack() as scope:
        connection, servers = scope.enter_context(connected(job)), None
        if job.mcp_servers:
            from cleveragents.agents.model.mcp_servers import connected_servers

            servers = scope.enter_context(connected_servers(job, connection.portal))
        chars = context.result_chars(connection.window_tokens)
        tools = Tools(job, servers, strategizing=phase is Phase.STRATEGIZE, result_chars=chars)
        scope.callback(tools.commands.close)
        loop = _Loop(job, connection, tools)
        loop.open(phase)
        yield loop


class _Loop:
    """One phase's part of the conversation. It can be killed anywhere and started again.

    Each reply and each result is saved as it comes, so stopping needs no work of its own.
    """

    def __init__(self, job: Job, connection: Connection, tools: Tools) -> None:
        self._job, self._supervisor, self._tools = job, job.supervisor, tools
        self._memory, window = Memory(job.memory), connection.window_tokens
        self._result_chars = context.result_chars(window)
        self._message_chars = context.message_chars(window)
        self._dialogue = Dialogue(connection, self._memory, tools.definitions, self._save)
        given, notice = self._memory.place.guides, job.supervisor.notice
        self._guides = Guides(tools.files, given, context.guide_chars(window), notice)

    def open(self, phase: Phase) -> None:
        """Say whatever is new. If that is lost unsaved, the next start says the same."""
        job, place, tools = self._job, self._memory.place, self._tools
        if place.acting and (call := self._memory.next_call):
            self._memory.answer(call, prompts.OUTCOME_UNKNOWN)
        if not self._memory.messages:
            guides = self._guides.new_for(PurePosixPath(job.sandbox.layout.folder))
            state = overview(tools.files, tools.commands, self._result_chars // 6)
            self.tell(prompts.task(job, guides, tools.skills, state))
        unread = job.messages[place.messages_read :]
        for message in unread:
            if len(message) > self._message_chars:
                self._supervisor.notice("A message is too long for the model, and loses its middle")
            self.tell(context.clipped(message, self._message_chars))
        if place.phase != phase:
            self.tell(prompts.STRATEGIZE if phase is Phase.STRATEGIZE else prompts.execute(job))
        elif place.finished and phase is Phase.STRATEGIZE:
            self.tell(prompts.propose_again(job))
        elif place.finished and not unread:
            self.tell(prompts.EXECUTE_AGAIN)
        place.phase, place.finished, place.messages_read = phase, False, len(job.messages)

    def run(self) -> Strategy | str | None:
        """Work until the model proposes a strategy or replies in words alone. None: must wait."""
        while (words := self._memory.last_word) is None:
            if not self._supervisor.may_go_on():
                return None
            if (call := self._memory.next_call) is None:
                if not self._dialogue.go_on():
                    return None
            elif (prepared := self._prepare(call)).strategy:
                self._carry_out(call, prepared)
                self.finish(prepared)
                return prepared.strategy
            elif not self._take(call, prepared):
                return None
        return words

    def tell(self, text: str) -> None:
        """Add a user turn. A provider accepts one only after every call has its result."""
        while call := self._memory.next_call:
            self._memory.answer(call, prompts.NOT_RUN)
        self._memory.tell(self._safe(text))

    def finish(self, last_call: Prepared | None = None) -> None:
        self._memory.place.finished = True
        self._save(last_call)

    def _prepare(self, call: ToolCallPart) -> Prepared:
        try:
            prepared = self._tools.prepare(call)
        except MISTAKES as error:
            mistake = _explained(error)
            return Prepared(f"{call.tool_name}: {mistake.text}", lambda: mistake)
        if prepared.step and prepared.folder and (guides := self._guides.new_for(prepared.folder)):
            result = Result(f"{prompts.GUIDE_FIRST}\n\n{guides}")
            return Prepared(
                f"read the guide for {prepared.folder}", lambda: result, ends_reply=True
            )
        return prepared

    def _take(self, call: ToolCallPart, prepared: Prepared) -> bool:
        """Carry out a call if its gate allows, and count it once. False if the plan must wait."""
        reason = _one_line(self._safe(self._memory.reason_for_calls), REASON_CHARS)
        step = prepared.step and msgspec.structs.replace(prepared.step, reason=reason)
        reply = self._supervisor.ask(step) if step else None
        if reply is None:
            self._carry_out(call, prepared)
            self._save(prepared)
        elif reply.verdict == "yes":
            self._memory.place.acting = True
            self._save(prepared)
            self._carry_out(call, prepared)
            self._save()
        elif reply.verdict == "no":
            said = self._safe(context.clipped(reply.reason, self._message_chars))
            self._memory.answer(call, prompts.refusal(said), feedback=said or None)
            self._save(prepared._replace(description=f"refused: {prepared.description}"))
        self._require_progress(prepared)
        return reply is None or reply.verdict != "wait"

    def _carry_out(self, call: ToolCallPart, prepared: Prepared) -> None:
        try:
            result = prepared.carry_out()
        except MISTAKES as error:
            result = _explained(error)
        parts = [context.clipped(self._safe(result.text), self._result_chars)]
        if (failures := self._count_failure(call, result)) >= FAILURES_BEFORE_A_WARNING:
            parts.append(prompts.STOP_REPEATING.format(failures))
        if prepared.folder and (guides := self._guides.new_for(prepared.folder)):
            parts.append(self._safe(guides))
        self._memory.answer(call, "\n\n".join(parts), image=result.image)
        while prepared.ends_reply and (later := self._memory.next_call):
            self._memory.answer(later, prompts.NOT_RUN)

    def _count_failure(self, call: ToolCallPart, result: Result) -> int:
        """How often this very call has failed since anything last changed."""
        failures = self._memory.place.failures
        if result.has_changed:
            failures.clear()
        if not result.has_failed:
            return 0
        key = hashlib.sha256(ascii((call.tool_name, call.args)).encode()).hexdigest()[:16]
        failures[key] = failures.get(key, 0) + 1
        return failures[key]

    def _require_progress(self, last: Prepared) -> None:
        if max((failures := self._memory.place.failures).values(), default=0) >= MOST_FAILURES:
            failures.clear()
            self._save()
            raise AgentError(
                f"The model made the same failing call {MOST_FAILURES} times: "
                f"{_one_line(self._safe(last.description))}",
                hint="Tell it what to do instead with `cleveragents revise`, or use another model.",
            )

    def _save(self, prepared: Prepared | None = None) -> None:
        step = _one_line(self._safe(prepared.description)) if prepared else None
        self._supervisor.record(step=step, memory=self._memory.encode())

    def _safe(self, text: str) -> str:
        """Text that holds no secret and that JSON can carry."""
        return redact(text, self._job.sandbox.secrets).encode(errors="replace").decode()


def _explained(error: Exception) -> Result:
    # An OSError's own text would give away where the workspace really is.
    reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
    return Result(f"Error: {reason}", has_failed=True)


def _one_line(text: str, most_chars: int = DESCRIPTION_CHARS) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most_chars else f"{line[:most_chars]}…"
