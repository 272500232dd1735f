"""Errors as HTTP statuses, each with its reason."""

from litestar.exceptions import HTTPException, SerializationException, ValidationException
from msgspec import Struct

from cleveragents.domain.errors import (
    CleverAgentsError,
    ForbiddenError,
    NotFoundError,
    StorageError,
    UsageError,
)

MAX_BODY_BYTES = 4 * 1024 * 1024
SEE_SCHEMA = "/openapi.json describes each request."
# The first that fits. Whatever else is raised on purpose, the plan or its project stood in the way.
STATUSES = {
    ForbiddenError: 403,
    NotFoundError: 404,
    UsageError: 400,
    StorageError: 503,
    CleverAgentsError: 409,
}


class Problem(Struct, frozen=True):
    """What went wrong, and what to do about it."""

    error: str
    hint: str | None = None


def explained(error: Exception) -> tuple[int, Problem]:
    match error:
        case CleverAgentsError():
            status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
            return status, Problem(error.message, error.hint)
        case ValidationException(extra=[*slips]):
            return 400, Problem(" ".join(map(_sentence, slips)), SEE_SCHEMA)
        case HTTPException(__cause__=SerializationException()):
            return 400, Problem(f"The body is not valid JSON: {error.detail}.", SEE_SCHEMA)
        case RecursionError():
            return 400, Problem("The body is nested too deeply.", SEE_SCHEMA)
        case HTTPException(status_code=413):
            return 413, Problem(f"The request is over the limit of {MAX_BODY_BYTES:,} bytes.")
        case HTTPException():
            return error.status_code, Problem(error.detail)
    return 500, Problem("The server failed unexpectedly.", "Its log has the details.")


def _sentence(slip: dict[str, str]) -> str:
    """Litestar calls the body `data`, and says no more than that of one that is missing."""
    key, message = slip.get("key", "data"), slip["message"]
    if key != "data":
        return f"`{key}`: {message}."
    return "The body must be a JSON object." if message == "'data'" else f"{message}."
