"""What people are told without asking: that a plan waits, has failed or has landed."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.plan import GATE_QUESTIONS, Plan, ProcessingState
from cleveragents.domain.profile import Gate


class Occasion(StrEnum):
    WAITING = "waiting"
    FAILED = "failed"
    APPLIED = "applied"


class News(Struct, frozen=True, kw_only=True):
    """One notification. It leaves the machine, so it holds no diff and no program's output."""

    event: Occasion
    at: float
    plan_id: str
    project: str
    title: str
    waiting_on: Gate | None = None
    id: str = ""
    url: str | None = None

    @property
    def headline(self) -> str:
        if self.waiting_on:
            return f"{self.project}: {GATE_QUESTIONS[self.waiting_on]}"
        return f"{self.project}: plan {self.plan_id} {self.event}"


def news_of(before: Plan | None, plan: Plan, events: Iterable[Event]) -> list[News]:
    """What one transition gives people to hear about."""
    kinds = {event.kind for event in events}
    refused = EventKind.REFUSED in kinds and plan.processing_state is ProcessingState.ERRORED
    happened = {
        Occasion.APPLIED: EventKind.APPLIED in kinds,
        Occasion.FAILED: (EventKind.ERRORED in kinds and not plan.is_runnable) or refused,
        Occasion.WAITING: plan.digest not in (None, before and before.digest),
    }
    return [
        News(
            event=occasion,
            at=plan.updated_at,
            plan_id=plan.id,
            project=plan.project.name,
            title=plan.title,
            waiting_on=plan.waiting_on if occasion is Occasion.WAITING else None,
        )
        for occasion, did in happened.items()
        if did
    ]
