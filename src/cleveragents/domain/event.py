"""The log: what happened to a plan, who or which rule decided it, and why."""

from enum import StrEnum

from msgspec import Struct

from cleveragents.domain.gate import Decision

# The log's names for what is not a person.
RUNNER, AGENT = "runner", "agent"


class EventKind(StrEnum):
    CREATED = "created"
    STARTED = "started"
    STEP = "step"
    CHECKED = "checked"
    COMPLETED = "completed"
    SUSPENDED = "suspended"
    ERRORED = "errored"
    PASSED = "passed"
    ASKED = "asked"
    REFUSED = "refused"
    APPROVED = "approved"
    DENIED = "denied"
    REJECTED = "rejected"
    REVISED = "revised"
    RETRIED = "retried"
    CANCELLED = "cancelled"
    PAUSED = "paused"
    RESUMED = "resumed"
    AUTOMATION = "automation"
    APPLIED = "applied"
    REVERTED = "reverted"
    NOTICE = "notice"


class Event(Struct, frozen=True):
    """One line of the log. Events about a gate carry the profile's `decision` on it.

    The store sets `id`, `plan_id` and `at` when it appends the event.
    """

    kind: EventKind
    actor: str
    message: str
    decision: Decision | None = None
    id: int = 0
    plan_id: str = ""
    at: float = 0.0
