"""Every error says what happened, what was left alone, and in its hint what to do next."""

import os
from collections.abc import Iterable
from typing import NamedTuple

DISK_HINT = "Make room on the disk or fix the permissions, and try again."


class CleverAgentsError(Exception):
    """The root of every error that CleverAgents raises on purpose.

    A `hint` reads well on a page and in a program, so it names no command-line option. The command
    line shows the `terminal_hint` in its place, if there is one.
    """

    def __init__(
        self, message: str, *, hint: str | None = None, terminal_hint: str | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.hint, self.terminal_hint = message, hint, terminal_hint

    def __str__(self) -> str:
        return " ".join(filter(None, (self.message, self.terminal_hint or self.hint)))


class UsageError(CleverAgentsError):
    """The request or the configuration is wrong."""


class NotFoundError(UsageError):
    """Nothing has that name."""


class ForbiddenError(CleverAgentsError):
    """The caller's role does not allow that."""


class PlanError(CleverAgentsError):
    """The plan cannot do that in its present state."""


class UnknownPlanError(NotFoundError, PlanError):
    """No plan has that id."""


class StaleError(PlanError):
    """What the caller saw is no longer current."""


class Conflict(NamedTuple):
    """A path that cannot be merged, and why."""

    path: str
    reason: str


class ConflictError(PlanError):
    """A change cannot be merged with the files as they are now."""

    def __init__(
        self, message: str, conflicts: Iterable[Conflict] = (), *, hint: str | None = None
    ) -> None:
        super().__init__(message, hint=hint)
        self.conflicts = tuple(conflicts)


class LimitError(CleverAgentsError):
    """A limit was reached. `limit` has its name, and a value that would let the plan go on."""

    def __init__(self, message: str, limit: tuple[str, float], *, hint: str | None = None) -> None:
        super().__init__(message, hint=hint or "Retry the plan with a higher limit.")
        self.limit = limit


class AgentError(CleverAgentsError):
    """The agent, or the provider behind it, failed."""


class GitError(CleverAgentsError):
    """Git refused or failed."""


class StorageError(CleverAgentsError):
    """The database or the disk failed."""


class DisconnectedError(StorageError):
    """The database went away, so whether the last transaction committed is unknown."""


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP. It unwinds as Ctrl-C does, but lets a running git hook finish."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> NotFoundError:
    """The error for a name that does not exist, suggesting the nearest that does."""
    from difflib import get_close_matches

    names = sorted(known)
    if nearest := get_close_matches(name.lower(), names, n=1):
        hint = f"Did you mean {nearest[0]}?"
    else:
        hint = f"Choose from: {listed(names, most=12)}." if names else f"No {kind} is defined yet."
    return NotFoundError(f"There is no {kind} named {name!r}.", hint=hint)


def listed(names: Iterable[str], most: int = 8) -> str:
    """Names for a sentence: the first few, then a count of the rest."""
    every = list(names)
    # A file's name may hold a line break, which would pass for a line of the message.
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in ", ".join(every[:most]))
    return f"{shown} and {len(every) - most} more" if len(every) > most else shown


def system_error(error: OSError) -> StorageError:
    """A failure of the operating system, in words for a person."""
    path = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
    return StorageError(f"{error.strerror or error}{path}.", hint=DISK_HINT)
