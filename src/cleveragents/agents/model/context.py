"""Keeping a long conversation inside the model's context window."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponsePart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from cleveragents.domain.agent import AgentSpec

BYTES_PER_TOKEN = 3  # Low for prose and about right for code, so estimates err on the safe side.
PREAMBLE_TOKENS = 1_400  # The instructions and the tools' descriptions.
IMAGE_TOKENS = 1_600
UNKNOWN_WINDOW_TOKENS = 64_000
# Every request pays for the whole conversation, so a huge window is not filled unasked.
LARGEST_WINDOW_TOKENS = 200_000
FULL_AT = 0.8
LONGEST_RESULT_CHARS = 32_000
CLEARED = "[Cleared to save room. Call again if you need it.]"
FORGOTTEN = "[Your earliest steps were dropped to save room. Their changes to files remain.]"
NOTES = "Your notes from them:"
NO_IMAGES = "[The model cannot be shown this image.]"


def window_tokens(spec: AgentSpec, known_tokens: int | None) -> int:
    return spec.context_tokens or min(known_tokens or UNKNOWN_WINDOW_TOKENS, LARGEST_WINDOW_TOKENS)


def result_chars(window: int) -> int:
    """The most that one tool result may add to the conversation."""
    return max(1000, min(LONGEST_RESULT_CHARS, window * BYTES_PER_TOKEN // 8))


def message_chars(window: int) -> int:
    return window * BYTES_PER_TOKEN // 3


def guide_chars(window: int) -> int:
    return window * BYTES_PER_TOKEN // 6


def clipped(text: str, most_chars: int) -> str:
    """A text's start and end, where its cause and its verdict usually are."""
    if len(text) <= most_chars:
        return text
    head, tail = text[: most_chars // 3], text[-(most_chars * 2 // 3) :]
    return f"{head}\n[{len(text) - len(head) - len(tail):,} characters left out]\n{tail}"


def estimated_tokens(messages: Sequence[ModelMessage]) -> int:
    return sum(_tokens(part) for message in messages for part in message.parts)


def used_tokens(messages: Sequence[ModelMessage], reported: int) -> int:
    """`reported` is the provider's count to the end of its last reply, with any thinking."""
    since = messages[-1:] if isinstance(messages[-1], ModelRequest) else ()
    return max(PREAMBLE_TOKENS + estimated_tokens(messages), reported + estimated_tokens(since))


def shortened(
    messages: Sequence[ModelMessage], share: float, notes: str, *, has_new_notes: bool
) -> list[ModelMessage] | None:
    """The conversation at that share of its size, or None if nothing can be cut.

    What a person said stays, as do the model's `notes`. Old steps go whole if the notes cover them,
    and otherwise their results go first.
    """
    cut, before = list(messages), estimated_tokens(messages)
    goal = int(before * share)
    if not has_new_notes:
        _clear_results(cut, range(len(cut) - 1), goal)
    _forget_steps(cut, goal, notes)
    _clear_results(cut, range(len(cut)), int(before * min(share * 1.6, 0.9)))
    return cut if estimated_tokens(cut) < before else None


def without_images(messages: Sequence[ModelMessage]) -> list[ModelMessage] | None:
    """None if it has none."""

    def as_text(part: ModelRequestPart) -> ModelRequestPart:
        has_one = isinstance(part, ToolReturnPart) and not isinstance(part.content, str)
        return replace(part, content=NO_IMAGES) if has_one else part  # type: ignore[arg-type]

    plain = [
        replace(each, parts=list(map(as_text, each.parts)))
        if isinstance(each, ModelRequest)
        else each
        for each in messages
    ]
    return plain if estimated_tokens(plain) < estimated_tokens(messages) else None


def _clear_results(messages: list[ModelMessage], among: range, goal_tokens: int) -> None:
    excess = estimated_tokens(messages) - goal_tokens
    for index in among:
        if isinstance(message := messages[index], ModelRequest):
            parts = list(message.parts)
            for place, part in enumerate(parts):
                if excess > 0 and isinstance(part, ToolReturnPart) and not part.metadata:
                    cleared = ToolReturnPart(part.tool_name, CLEARED, part.tool_call_id)
                    parts[place] = min(part, cleared, key=_tokens)
                    excess -= _tokens(part) - _tokens(parts[place])
            messages[index] = replace(message, parts=parts)


def _forget_steps(messages: list[ModelMessage], goal_tokens: int, notes: str) -> None:
    """Requests and replies alternate, so a reply and the request after it go together."""
    excess = estimated_tokens(messages) - goal_tokens
    closing = f"{FORGOTTEN} {NOTES}\n{notes}" if notes else FORGOTTEN
    while excess > 0 and len(messages) > 3:
        said = filter(None, map(_said_in, (*messages[0].parts, *messages[2].parts)))
        opening = ModelRequest([UserPromptPart("\n\n".join((*said, closing)))])
        excess -= estimated_tokens(messages[:3]) - estimated_tokens([opening])
        messages[:3] = [opening]


def _said_in(part: ModelRequestPart | ModelResponsePart) -> str | None:
    match part:
        case UserPromptPart(content=text):
            return str(text).partition(FORGOTTEN)[0].strip()
        case ToolReturnPart(metadata=str(feedback)):
            return f"A `{part.tool_name}` step was refused: {feedback}"
        case _:
            return None


def _tokens(part: ModelRequestPart | ModelResponsePart) -> int:
    text = part.args if isinstance(part, ToolCallPart) else getattr(part, "content", "")
    if isinstance(part, ToolReturnPart) and not isinstance(text, str):
        return IMAGE_TOKENS
    return 8 + len(str(text).encode(errors="replace")) // BYTES_PER_TOKEN
