"""Errors as HTTP statuses, each with its reason."""

from litestar.exceptions import HTTPException, ValidationException
from msgspec import Struct

from cleveragents.domain.errors import (
    CleverAgentsError,
    ForbiddenError,
    NotFoundError,
    StorageError,
    UsageError,
)

MAX_BODY_BYTES = 4 * 1024 * 1024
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
            reasons = "; ".join(f"`{slip.get('key')}`: {slip['message']}" for slip in slips)
            return 400, Problem(f"{reasons}.", "/openapi.json describes each request.")
        case HTTPException(status_code=413):
            return 413, Problem(f"The request is over the limit of {MAX_BODY_BYTES:,} bytes.")
        case HTTPException():
            return error.status_code, Problem(error.detail)
    return 500, Problem("The server failed unexpectedly.", "Its log has the details.")
