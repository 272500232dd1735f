"""Why a plan stopped, as data that outlives the error behind it."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from cleveragents.domain.errors import (
    CleverAgentsError,
    Conflict,
    ConflictError,
    GitError,
    LimitError,
    PlanError,
    StorageError,
    system_error,
)


class Cause(StrEnum):
    """The kinds of fault that are handled, or mended, in a way of their own."""

    CONFLICT = "conflict"
    CHECKS = "checks"
    OTHER_BRANCH = "other_branch"
    GIT = "git"
    STORAGE = "storage"
    KILLED = "killed"
    OTHER = "other"


_ERRORS = {Cause.GIT: GitError, Cause.STORAGE: StorageError}


class Fault(Struct, frozen=True, omit_defaults=True):
    """What went wrong, and its remedy.

    With `keeps_work`, a retry carries on from where the agent was. `limit` names a limit that was
    reached, with a value that would let the plan go on. `branch` is the branch that a commit would
    have gone to, when the plan began on another.
    """

    message: str
    hint: str | None = None
    cause: Cause = Cause.OTHER
    keeps_work: bool = False
    terminal_hint: str | None = None
    conflicts: tuple[Conflict, ...] = ()
    limit: tuple[str, float] | None = None
    branch: str | None = None

    def followed_by(self, sentence: str) -> "Fault":
        separator = "\n" if "\n" in self.message else " "
        return replace(self, message=self.message + separator + sentence)

    def as_error(self) -> CleverAgentsError:
        if self.cause is Cause.CONFLICT:
            return ConflictError(self.message, self.conflicts, hint=self.hint)
        return _ERRORS.get(self.cause, PlanError)(self.message, hint=self.hint)


class FaultError(PlanError):
    """Raises a fault that has more to it than a message."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message, hint=fault.hint)
        self.fault = fault


def fault_of(error: BaseException, *, keeps_work: bool = False) -> Fault:
    """Any exception, as a reason that a person can act on."""
    if isinstance(error, FaultError):
        return error.fault
    if isinstance(error, OSError):
        error = system_error(error)
    elif not isinstance(error, Exception):
        error = CleverAgentsError("Interrupted.")
    elif not isinstance(error, CleverAgentsError):
        error = CleverAgentsError(f"Unexpected {type(error).__name__}: {error}")
    causes = {Cause.CONFLICT: ConflictError, **_ERRORS}
    return Fault(
        error.message.encode(errors="backslashreplace").decode(),
        error.hint,
        next((cause for cause, kind in causes.items() if isinstance(error, kind)), Cause.OTHER),
        keeps_work,
        error.terminal_hint,
        conflicts=error.conflicts if isinstance(error, ConflictError) else (),
        limit=error.limit if isinstance(error, LimitError) else None,
    )
