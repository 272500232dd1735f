"""The loop: ask the model, carry out its calls one by one, and save the place after each."""

import os

import msgspec
from pydantic_ai.messages import InstructionPart, ToolCallPart
from pydantic_ai.models import ModelRequestParameters

from cleveragents.agents.job import Job
from cleveragents.agents.model import context, prompts
from cleveragents.agents.model.connection import Connection, OverflowedError, connected
from cleveragents.agents.model.faults import EmptyReplyError
from cleveragents.agents.model.files import ToolError
from cleveragents.agents.model.memory import Memory
from cleveragents.agents.model.providers import keys_in_reach
from cleveragents.agents.model.tools import Prepared, Tools, definitions
from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import AgentError
from cleveragents.domain.secrets import longest_first, redact
from cleveragents.domain.state import Phase

MOST_REMINDERS = 2
DESCRIPTION_CHARS = 200
# What a model's own mistakes raise: a missing file, bad JSON, a name that no file can have.
MISTAKES = (ToolError, OSError, ValueError, msgspec.ValidationError)
PARAMETERS = ModelRequestParameters(
    function_tools=definitions(), instruction_parts=[InstructionPart(prompts.INSTRUCTIONS)]
)


class ModelAgent:
    """Holds one conversation across both phases, so that nothing is explored twice."""

    def strategize(self, job: Job) -> Strategy | None:
        with connected(job) as connection:
            loop = _Loop(job, connection, Phase.STRATEGIZE)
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
        with connected(job) as connection:
            loop = _Loop(job, connection, Phase.EXECUTE)
            if not isinstance(report := loop.run(), str):
                return None
            loop.finish()
            return report.strip()


class _Loop:
    """One phase's part of the conversation. It can be killed anywhere and started again.

    Each reply and each result is saved as it comes, so stopping needs no work of its own.
    """

    def __init__(self, job: Job, connection: Connection, phase: Phase) -> None:
        self._job, self._supervisor, self._connection = job, job.supervisor, connection
        self._memory = Memory(job.memory)
        self._secrets = longest_first((*keys_in_reach(job.agent), *job.sandbox.secrets))
        self._window, self._reminded = connection.window_tokens, False
        self._result_chars = context.result_chars(self._window)
        self._tools = Tools(
            job, strategizing=phase is Phase.STRATEGIZE, result_chars=self._result_chars
        )
        self._open(phase)

    def run(self) -> Strategy | str | None:
        """Work until the model proposes a strategy or replies in words alone. None: must wait."""
        while (words := self._memory.last_word) is None:
            if not self._supervisor.may_go_on():
                return None
            if (call := self._memory.next_call) is None:
                if not self._ask_model():
                    return None
            elif (prepared := self._prepare(call)).strategy:
                self._answer(call, prepared.carry_out())
                self.finish(prepared)
                return prepared.strategy
            elif not self._take(call, prepared):
                return None
        return words

    def tell(self, text: str) -> None:
        """Add a user turn. A provider accepts one only after every call has its result."""
        while call := self._memory.next_call:
            self._answer(call, prompts.NOT_RUN)
        self._memory.tell(self._safe(text))

    def finish(self, last_call: Prepared | None = None) -> None:
        self._memory.place.finished = True
        self._save(last_call)

    def _open(self, phase: Phase) -> None:
        """Say whatever is new. If that is lost unsaved, the next start says the same."""
        job, place = self._job, self._memory.place
        if place.acting and (call := self._memory.next_call):
            self._answer(call, prompts.OUTCOME_UNKNOWN)
        if not self._memory.messages:
            self.tell(prompts.task(job, self._tools.files, self._result_chars))
        unread = job.messages[place.messages_read :]
        for message in unread:
            self.tell(context.clipped(message, self._result_chars))
        if place.phase != phase:
            self.tell(prompts.STRATEGIZE if phase is Phase.STRATEGIZE else prompts.execute(job))
        elif place.finished and phase is Phase.STRATEGIZE:
            self.tell(prompts.propose_again(job))
        elif place.finished and not unread:
            self.tell(prompts.EXECUTE_AGAIN)
        place.phase, place.finished, place.messages_read = phase, False, len(job.messages)

    def _ask_model(self) -> bool:
        """Add the model's next reply, or else make room for it. False if the plan must wait."""
        memory = self._memory
        if shorter := context.shortened(memory.messages, self._window):
            memory.rewrite(shorter)
        try:
            response = self._connection.ask(memory.messages, PARAMETERS)
        except OverflowedError:
            # The window is smaller than it was taken to be: at most what was just sent.
            sent = context.PREAMBLE_TOKENS + context.estimated_tokens(memory.messages)
            self._window = min(self._window, sent)
            if not context.shortened(memory.messages, self._window):
                raise
            return True
        except EmptyReplyError:
            was_reminded, self._reminded = self._reminded, True
            self.tell(prompts.SAY_SOMETHING)
            self._save()
            if was_reminded:
                raise
            return True
        if response:
            self._reminded = False
            memory.hear(response)
            self._save()
        return response is not None

    def _prepare(self, call: ToolCallPart) -> Prepared:
        try:
            return self._tools.prepare(call)
        except MISTAKES as error:
            mistake = _explained(error)
            return Prepared(f"{call.tool_name}: {mistake}", lambda: mistake)

    def _take(self, call: ToolCallPart, prepared: Prepared) -> bool:
        """Carry out a call if its gate allows, and count it once. False if the plan must wait."""
        reply = self._supervisor.ask(prepared.step) if prepared.step else None
        if reply is None:
            self._answer(call, _result_of(prepared))
            self._save(prepared)
        elif reply.verdict == "yes":
            self._memory.place.acting = True
            self._save(prepared)
            self._answer(call, _result_of(prepared))
            self._save()
        elif reply.verdict == "no":
            reason = self._safe(context.clipped(reply.reason, self._result_chars))
            self._memory.answer(call, prompts.refusal(reason), feedback=reason or None)
            self._save(prepared._replace(description=f"refused: {prepared.description}"))
        return reply is None or reply.verdict != "wait"

    def _answer(self, call: ToolCallPart, result: str) -> None:
        self._memory.answer(call, context.clipped(self._safe(result), self._result_chars))

    def _save(self, prepared: Prepared | None = None) -> None:
        step = _one_line(self._safe(prepared.description)) if prepared else None
        self._supervisor.record(step=step, memory=self._memory.encode())

    def _safe(self, text: str) -> str:
        """Text that holds no secret and that JSON can carry."""
        return redact(text, self._secrets).encode(errors="replace").decode()


def _result_of(prepared: Prepared) -> str:
    try:
        return prepared.carry_out()
    except MISTAKES as error:
        return _explained(error)


def _explained(error: Exception) -> str:
    # An OSError's own text would give away where the workspace really is.
    reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
    return f"Error: {reason}"


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= DESCRIPTION_CHARS else f"{line[:DESCRIPTION_CHARS]}…"
