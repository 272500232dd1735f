"""Getting the model's next reply: making room for it, and asking again when it is of no use."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from pydantic_ai.messages import InstructionPart, ModelRequest, UserPromptPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from cleveragents.agents.model import calls, context, prompts
from cleveragents.agents.model.connection import Connection
from cleveragents.agents.model.faults import (
    ANOTHER_MODEL,
    EmptyReplyError,
    OverflowedError,
    RejectedError,
)
from cleveragents.agents.model.memory import Memory
from cleveragents.domain.errors import AgentError

MOST_CALLS_IN_WORDS = 3


class Dialogue:
    """`save` is called whenever the memory has gained something that was paid for."""

    def __init__(
        self,
        connection: Connection,
        memory: Memory,
        tools: Mapping[str, ToolDefinition],
        save: Callable[[], None],
    ) -> None:
        self._connection, self._memory, self._tools, self._save = connection, memory, tools, save
        self._parameters = ModelRequestParameters(
            function_tools=list(tools.values()),
            instruction_parts=[InstructionPart(prompts.INSTRUCTIONS)],
        )
        self._window = connection.window_tokens
        self._was_empty, self._calls_in_words = False, 0

    def go_on(self) -> bool:
        """Add the model's next reply, or else prepare to ask again. False if the plan must wait."""
        memory = self._memory
        if self._used_tokens() > self._window * context.FULL_AT:
            self._shorten(self._notes())
        try:
            response = self._connection.ask(memory.messages, self._parameters)
        except OverflowedError:
            # The window is smaller than it was taken to be: at most what was just sent.
            self._window = min(self._window, self._used_tokens())
            if not self._shorten(""):
                raise
        except RejectedError:
            if not (plain := context.without_images(memory.messages)):
                raise
            memory.rewrite(plain)
        except EmptyReplyError:
            was_empty, self._was_empty = self._was_empty, True
            memory.tell(prompts.SAY_SOMETHING)
            self._save()
            if was_empty:
                raise
        else:
            if response is None:
                return False
            self._was_empty = False
            memory.hear(response)
            self._require_no_call_in_words()
        return True

    def _require_no_call_in_words(self) -> None:
        is_one = calls.is_a_call_in_words(self._memory.last_word or "", self._tools)
        self._calls_in_words = self._calls_in_words + 1 if is_one else 0
        if is_one:
            self._memory.tell(prompts.CALL_PROPERLY)
        self._save()
        if self._calls_in_words >= MOST_CALLS_IN_WORDS:
            raise AgentError(
                "The model keeps writing tool calls as text that its server does not recognise.",
                hint=f"Check the server's chat template and tool parser. {ANOTHER_MODEL}",
            )

    def _used_tokens(self) -> int:
        return context.used_tokens(self._memory.messages, self._memory.place.reported_tokens)

    def _notes(self) -> str:
        """What the model has learned, in its own words. A cut can do without them."""
        *earlier, last = self._memory.messages
        if len(earlier) > 2 and isinstance(last, ModelRequest):
            asking = ModelRequest([*last.parts, UserPromptPart(prompts.SUMMARIZE)])
            with suppress(OverflowedError, EmptyReplyError, RejectedError):
                reply = self._connection.ask([*earlier, asking], self._parameters)
                if reply and not reply.tool_calls:
                    return context.clipped(reply.text or "", context.result_chars(self._window))
        return ""

    def _shorten(self, new_notes: str) -> bool:
        """Each cut forfeits the provider's prompt cache, so it goes deep and is seldom needed."""
        memory = self._memory
        share = min(self._window / 2 / self._used_tokens(), 0.5)
        notes = memory.place.notes = new_notes or memory.place.notes
        if shorter := context.shortened(
            memory.messages, share, notes, has_new_notes=bool(new_notes)
        ):
            memory.rewrite(shorter)
            self._save()
        return shorter is not None
