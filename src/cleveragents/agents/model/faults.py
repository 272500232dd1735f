"""One bounded response to each way in which a provider fails."""

import re
from collections.abc import Sequence

from pydantic_ai import exceptions as provider
from pydantic_ai.messages import ModelResponse

from cleveragents.domain.errors import AgentError
from cleveragents.domain.secrets import redact

RETRY_DELAYS_SECONDS = (0.5, 2.0, 8.0)
LONGEST_RETRY_AFTER_SECONDS = 60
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
    (
        provider.ModelConnectionError,
        "could not be reached, or hung up",
        "Check the address and that the server is running, then run `cleveragents retry`.",
    ),
    (provider.ModelEmptyResponseError, "sent an empty reply", ANOTHER_MODEL),
    (provider.ModelRequestRejectedError, "refused the request", ANOTHER_MODEL),
    (Exception, "failed", LATER),
)
PASSING = (
    provider.ModelRateLimitError,
    provider.ModelUnavailableError,
    provider.ModelServerError,
    provider.ModelConnectionError,
)


class EmptyReplyError(AgentError):
    """The model ended its turn with neither words nor a call."""


def is_overflow(error: Exception) -> bool:
    if isinstance(error, provider.ModelRequestRejectedError) and OVERFLOW.search(_detail(error)):
        return True
    return isinstance(error, provider.ModelContextWindowExceededError)


def retry_delay_seconds(error: Exception, retries: int) -> float | None:
    """How long to wait before asking again, or None if that would not help soon."""
    if not isinstance(error, PASSING) or retries >= len(RETRY_DELAYS_SECONDS):
        return None
    delay = RETRY_DELAYS_SECONDS[retries] if error.retry_after is None else error.retry_after
    return delay if delay <= LONGEST_RETRY_AFTER_SECONDS else None


def explained(error: Exception, model: str, keys: Sequence[str]) -> AgentError:
    """The error for a person. Providers quote a key that they refuse, so keys are taken out."""
    kind = provider.ModelContextWindowExceededError if is_overflow(error) else type(error)
    meaning, hint = next(row[1:] for row in EXPLANATIONS if issubclass(kind, row[0]))
    detail = " ".join(redact(_detail(error), keys).split())[:DETAIL_CHARS]
    return AgentError(f"The model {model} {meaning} ({detail}).", hint=hint)


def unusable(response: ModelResponse, model: str) -> AgentError | None:
    """The error for a reply that must not be acted on, even in part."""
    if response.finish_reason == "content_filter":
        return AgentError(f"The model {model} declined to answer.", hint="Reword the task.")
    if response.finish_reason in ("length", "error") or response.state != "complete":
        return AgentError(
            f"The reply of the model {model} was cut off. None of it was acted on.",
            hint=ANOTHER_MODEL,
        )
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
