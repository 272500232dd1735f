"""What people are told without asking: that a plan waits, has failed or has landed."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import Gate
from cleveragents.domain.state import Errored


class Occasion(StrEnum):
    WAITING = "waiting"
    FAILED = "failed"
    APPLIED = "applied"


class Notification(Struct, frozen=True, kw_only=True):
    """It leaves the machine, so it holds no diff and no program's output."""

    event: Occasion
    at: float
    plan_id: str
    project: str
    title: str
    waiting_on: Gate | None = None
    id: str = ""
    url: str | None = None


def notifications_of(
    before: Plan | None, plan: Plan, events: Iterable[Event]
) -> list[Notification]:
    """What one transition gives people to hear about."""
    kinds = {event.kind for event in events}
    refused = EventKind.REFUSED in kinds and isinstance(plan.state, Errored)
    restarted = EventKind.RETRIED in kinds and plan.is_runnable
    happened = {
        Occasion.APPLIED: EventKind.APPLIED in kinds,
        Occasion.FAILED: (EventKind.ERRORED in kinds and not restarted) or refused,
        Occasion.WAITING: plan.digest not in (None, before and before.digest),
    }
    return [
        Notification(
            event=occasion,
            at=plan.updated_at,
            plan_id=plan.id,
            project=plan.project.name,
            title=plan.request.title,
            waiting_on=plan.waiting_on if occasion is Occasion.WAITING else None,
        )
        for occasion, did in happened.items()
        if did
    ]
