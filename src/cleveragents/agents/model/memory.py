"""The conversation so far, and the agent's place in it, in a form that outlives the process."""

import os
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Raw, Struct
from pydantic_ai.messages import (
    BinaryImage,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from cleveragents.domain.errors import AgentError
from cleveragents.domain.state import Phase


class Place(Struct):
    """Where the work stands. `acting` is set from just before an effect until its result is in.

    `reported_tokens` is the conversation's size by the provider's last count, and `notes` are the
    model's own on the steps that were cut. `guides` are those that it has been given. `failures`
    counts each call that has failed since anything last changed.
    """

    phase: Phase | None = None
    finished: bool = False
    acting: bool = False
    messages_read: int = 0
    reported_tokens: int = 0
    notes: str = ""
    guides: list[str] = []
    failures: dict[str, int] = {}


class _Saved(Struct, frozen=True):
    version: Literal[1]
    place: Place
    messages: list[Raw]


class Memory:
    """Requests and replies in strict turns. Each is encoded once, however often it is saved."""

    def __init__(self, saved: bytes | None) -> None:
        self.place = Place()
        self.messages: list[ModelMessage] = []
        self._encoded: list[Raw] = []
        if saved:
            self._load(saved)

    def encode(self) -> bytes:
        self._encoded += (
            Raw(ModelMessagesTypeAdapter.dump_json([message])[1:-1])
            for message in self.messages[len(self._encoded) :]
        )
        return msgspec.json.encode(_Saved(1, self.place, self._encoded))

    @property
    def next_call(self) -> ToolCallPart | None:
        """The first call of the last reply that has no result yet."""
        match self.messages[-2:]:
            case [*_, ModelResponse(tool_calls=calls)]:
                answered = 0
            case [ModelResponse(tool_calls=calls), ModelRequest(parts=parts)]:
                answered = sum(isinstance(part, ToolReturnPart) for part in parts)
            case _:
                return None
        return calls[answered] if answered < len(calls) else None

    @property
    def last_word(self) -> str | None:
        """The model's text, if the conversation ends with a reply that calls no tool."""
        match self.messages[-1:]:
            case [ModelResponse(tool_calls=[], text=text)]:
                return text
            case _:
                return None

    @property
    def reason_for_calls(self) -> str:
        """What the model said, or else last thought, in its latest reply."""
        reply = next(each for each in reversed(self.messages) if isinstance(each, ModelResponse))
        return reply.text or (reply.thinking or "").strip().rpartition("\n\n")[2]

    def hear(self, response: ModelResponse) -> None:
        """Some servers repeat a call's id, and then refuse a conversation that does."""
        replies = (each for each in self.messages if isinstance(each, ModelResponse))
        used = {call.tool_call_id for reply in replies for call in reply.tool_calls}
        for call in response.tool_calls:
            if call.tool_call_id in used:
                call.tool_call_id = os.urandom(5).hex()[:9]  # The one form that Mistral takes.
            used.add(call.tool_call_id)
        self.place.reported_tokens = response.usage.input_tokens + response.usage.output_tokens
        self.messages.append(response)

    def tell(self, text: str) -> None:
        """Add to the user's turn. Some models' chat templates refuse two such turns in a row."""
        match self.messages[-1:]:
            case [ModelRequest(parts=[*earlier, UserPromptPart(content=str(said))])]:
                self._set_request([*earlier, UserPromptPart(f"{said}\n\n{text}")])
            case _:
                self._add(UserPromptPart(text))

    def answer(
        self,
        call: ToolCallPart,
        result: str,
        feedback: str | None = None,
        image: BinaryImage | None = None,
    ) -> None:
        """`feedback` is what a person said in the result, which no shortening may drop."""
        content = [result, image] if image else result
        self._add(ToolReturnPart(call.tool_name, content, call.tool_call_id, metadata=feedback))
        self.place.acting = False

    def rewrite(self, messages: Sequence[ModelMessage]) -> None:
        self.messages, self._encoded = list(messages), []
        # A guide that came with a step may have gone with it. Those of the first turn stay.
        opening = str(getattr(messages[0].parts[0], "content", ""))
        self.place.guides[:] = (path for path in self.place.guides if f"Guide {path}:" in opening)
        self.place.reported_tokens = 0

    def _add(self, part: ModelRequestPart) -> None:
        if self.messages and isinstance(last := self.messages[-1], ModelRequest):
            self._set_request([*last.parts, part])
        else:
            self.messages.append(ModelRequest([part]))

    def _set_request(self, parts: list[ModelRequestPart]) -> None:
        self.messages[-1] = ModelRequest(parts)
        del self._encoded[len(self.messages) - 1 :]

    def _load(self, encoded: bytes) -> None:
        try:
            saved = msgspec.json.decode(encoded, type=_Saved)
            messages = ModelMessagesTypeAdapter.validate_json(msgspec.json.encode(saved.messages))
        except (msgspec.DecodeError, ValueError):
            raise AgentError(
                "This plan's conversation was saved in a form that this version cannot read.",
                hint="Finish the plan with the version that began it, or start a new one.",
            ) from None
        self.place, self.messages, self._encoded = saved.place, messages, saved.messages
