"""One bounded response to each way in which a provider fails."""

import re
from collections.abc import Sequence
from contextlib import suppress

from pydantic_ai import exceptions as provider
from pydantic_ai.messages import ModelResponse

from cleveragents.domain.errors import AgentError
from cleveragents.domain.secrets import redact

RETRY_DELAYS_SECONDS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0, 60.0, 60.0)
# For what waiting seldom mends, or what is paid for each time.
FEWER_RETRIES = 4
WAIT_IN_WORDS = re.compile(r"(?:try again|retry) (?:in|after) ([\d.]+) ?(ms|s)", re.IGNORECASE)
# Servers invent names for ending early, such as `abort`. So only these mean that a reply is whole.
WHOLE_ENDINGS = (
    *("stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed"),
    *("tool_calls", "tool_call", "tool_use", "function_call", "requires_action"),
)
DETAIL_CHARS = 400
# llama.cpp and LM Studio say so in words that pydantic-ai does not know.
OVERFLOW = re.compile("context (size|length|window)", re.IGNORECASE)

LATER = "Try again later with `cleveragents retry`."
ANOTHER_MODEL = "Run `cleveragents retry`, or start a plan with another model."
# The first row that fits decides: the error, what it means, and the remedy.
EXPLANATIONS: tuple[tuple[type[Exception], str, str], ...] = (
    (
        provider.ModelAuthenticationError,
        "refused the key",
        "Check the key, then run `cleveragents retry`. "
        "A base URL is sent only the key that `api_key_env` names.",
    ),
    (
        provider.ModelQuotaExceededError,
        "has no quota left",
        "Add credit with the provider, then run `cleveragents retry`.",
    ),
    (provider.ModelRateLimitError, "is over its rate limit or quota", LATER),
    (
        provider.ModelContextWindowExceededError,
        "has too small a context window for this job",
        "Shorten the task, or use a model with a larger window.",
    ),
    (provider.ModelNotFoundError, "was not found", "Check the model's name and the base URL."),
    (provider.ModelTimeoutError, "sent nothing for too long", LATER),
    (
        provider.ModelConnectionError,
        "could not be reached, or hung up",
        "Check the address and that the server is running, then run `cleveragents retry`.",
    ),
    (provider.ModelEmptyResponseError, "sent an empty reply", ANOTHER_MODEL),
    (provider.ModelRequestRejectedError, "refused the request", ANOTHER_MODEL),
    (Exception, "failed", LATER),
)
BUSY = (provider.ModelRateLimitError, provider.ModelUnavailableError, provider.ModelServerError)
FINAL = (provider.ModelRequestRejectedError, provider.ModelQuotaExceededError)


class EmptyReplyError(AgentError):
    """The model ended its turn with neither words nor a call."""


class OverflowedError(AgentError):
    """The conversation does not fit the model's context window."""


class RejectedError(AgentError):
    """The provider will not take the request as it is."""


class BrokenReplyError(AgentError):
    """A reply ended early, or held a call that the provider could not read."""


def is_overflow(error: Exception) -> bool:
    if isinstance(error, provider.ModelRequestRejectedError) and OVERFLOW.search(_detail(error)):
        return True
    return isinstance(error, provider.ModelContextWindowExceededError)


def retry_delay_seconds(error: Exception, retries: int) -> float | None:
    """How long to wait before asking again, or None if that would not help."""
    if isinstance(error, FINAL) or not isinstance(error, provider.ModelAPIError | BrokenReplyError):
        return None
    most = len(RETRY_DELAYS_SECONDS) if isinstance(error, BUSY) else FEWER_RETRIES
    if retries >= min(most, len(RETRY_DELAYS_SECONDS)):
        return None
    asked_for = getattr(error, "retry_after", None)
    if asked_for is None and (said := WAIT_IN_WORDS.search(_detail(error))):
        with suppress(ValueError):
            asked_for = float(said[1]) / (1000 if said[2].lower() == "ms" else 1)
    return RETRY_DELAYS_SECONDS[retries] if asked_for is None else float(asked_for)


def explained(error: Exception, model: str, keys: Sequence[str]) -> AgentError:
    """The error for a person. Providers quote a key that they refuse, so keys are taken out."""
    if isinstance(error, AgentError):
        return error
    kind = provider.ModelContextWindowExceededError if is_overflow(error) else type(error)
    fitting, meaning, hint = next(row for row in EXPLANATIONS if issubclass(kind, row[0]))
    detail = " ".join(redact(_detail(error), keys).split())[:DETAIL_CHARS]
    ours = {
        provider.ModelContextWindowExceededError: OverflowedError,
        provider.ModelRequestRejectedError: RejectedError,
    }
    message = f"The model {model} {meaning} ({detail})."
    return next((ours[each] for each in ours if each is fitting), AgentError)(message, hint=hint)


def unusable(response: ModelResponse, model: str, *, is_endless: bool) -> AgentError | None:
    """The error for a reply that must not be acted on, even in part."""
    details = response.provider_details or {}
    if response.finish_reason == "content_filter" or details.get("refusal"):
        why = " ".join(str(details.get("refusal") or response.text or "").split())[:DETAIL_CHARS]
        return AgentError(
            f"The model {model} declined to answer. {why}".strip(), hint="Reword the task."
        )
    cut_off = f"The reply of the model {model} was cut off. None of it was acted on."
    if details.get("finish_reason") == "model_context_window_exceeded":
        return OverflowedError(cut_off, hint="Use a model with a larger context window.")
    if response.finish_reason == "length" or is_endless:
        return AgentError(cut_off, hint=ANOTHER_MODEL)
    is_whole = str(details.get("finish_reason") or "stop").lower() in WHOLE_ENDINGS
    is_whole &= bool(response.tool_calls) or response.finish_reason != "tool_call"  # It lost one.
    if response.finish_reason == "error" or response.state != "complete" or not is_whole:
        return BrokenReplyError(cut_off, hint=ANOTHER_MODEL)
    if not response.tool_calls and not (response.text or "").strip():
        return EmptyReplyError(f"The model {model} sent an empty reply.", hint=ANOTHER_MODEL)
    return None


def _detail(error: Exception) -> str:
    match error:
        case provider.ModelHTTPError(
            body={"error": {"message": str(message)}} | {"message": str(message)}
        ):
            return f"HTTP {error.status_code}: {message}"
        case provider.ModelHTTPError():
            return f"HTTP {error.status_code}: {error.body}"
        case _:
            return str(error).rstrip(".") or type(error).__name__
