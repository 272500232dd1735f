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
PREAMBLE_TOKENS = 700  # The instructions and the tools' descriptions.
UNKNOWN_WINDOW_TOKENS = 64_000
# Every request pays for the whole conversation, so a huge window is not filled unasked.
LARGEST_WINDOW_TOKENS = 200_000
LONGEST_RESULT_CHARS = 24_000
CLEARED = "[Cleared to save room. Call again if you need it.]"
FORGOTTEN = "[Your earliest steps were dropped to save room. Their changes to files remain.]"


def window_tokens(spec: AgentSpec, known_tokens: int | None) -> int:
    return spec.context_tokens or min(known_tokens or UNKNOWN_WINDOW_TOKENS, LARGEST_WINDOW_TOKENS)


def result_chars(window: int) -> int:
    """The most that one tool result, or one message, may add to the conversation."""
    return max(1000, min(LONGEST_RESULT_CHARS, window * BYTES_PER_TOKEN // 6))


def clipped(text: str, most_chars: int) -> str:
    """A text's start and end, where its cause and its verdict usually are."""
    if len(text) <= most_chars:
        return text
    head, tail = text[: most_chars // 3], text[-(most_chars * 2 // 3) :]
    return f"{head}\n[{len(text) - len(head) - len(tail):,} characters left out]\n{tail}"


def estimated_tokens(messages: Sequence[ModelMessage]) -> int:
    return sum(_tokens(part) for message in messages for part in message.parts)


def shortened(messages: Sequence[ModelMessage], window: int) -> list[ModelMessage] | None:
    """A shorter conversation, or None if this one leaves room for a reply or cannot be cut.

    Each cut forfeits the provider's prompt cache, so it goes deep and is seldom needed. Old tool
    results go first, then the oldest calls with their results. What a person said stays.
    """
    room = window - PREAMBLE_TOKENS
    if estimated_tokens(messages) <= room * 0.8:
        return None
    cut = list(messages)
    _clear_results(cut, range(len(cut) - 1), room // 2)
    _forget_steps(cut, room // 2)
    _clear_results(cut, range(len(cut)), int(room * 0.8))
    return cut if estimated_tokens(cut) < estimated_tokens(messages) else None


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


def _forget_steps(messages: list[ModelMessage], goal_tokens: int) -> None:
    """Requests and replies alternate, so a reply and the request after it go together."""
    excess = estimated_tokens(messages) - goal_tokens
    while excess > 0 and len(messages) > 3:
        said = filter(None, map(_said_in, (*messages[0].parts, *messages[2].parts)))
        opening = ModelRequest([UserPromptPart("\n\n".join((*said, FORGOTTEN)))])
        excess -= estimated_tokens(messages[:3]) - estimated_tokens([opening])
        messages[:3] = [opening]


def _said_in(part: ModelRequestPart | ModelResponsePart) -> str | None:
    match part:
        case UserPromptPart(content=text):
            return str(text).removesuffix(FORGOTTEN).strip()
        case ToolReturnPart(metadata=str(feedback)):
            return f"A `{part.tool_name}` step was refused: {feedback}"
        case _:
            return None


def _tokens(part: ModelRequestPart | ModelResponsePart) -> int:
    text = part.args if isinstance(part, ToolCallPart) else getattr(part, "content", "")
    return 8 + len(str(text).encode(errors="replace")) // BYTES_PER_TOKEN
