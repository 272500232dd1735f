"""Plans of every project, sorted into trays by what they need, a page at a time."""

from enum import StrEnum
from typing import NamedTuple

from cleveragents.domain.plan import Plan
from cleveragents.services.ledger import Ledger
from cleveragents.store.plans import PlanFilter, Standing


class Tray(StrEnum):
    """A stopped plan is errored or paused. An active one is queued or running."""

    WAITING = "waiting"
    STOPPED = "stopped"
    ACTIVE = "active"
    ENDED = "ended"


STANDINGS = {
    Tray.WAITING: (Standing.WAITING,),
    Tray.STOPPED: (Standing.STOPPED,),
    Tray.ACTIVE: (Standing.RUNNABLE, Standing.RUNNING),
    Tray.ENDED: (Standing.FINISHED, Standing.SHELVED, Standing.COLLECTED),
}


class Page(NamedTuple):
    """Newest first. `next` is the `before` of the following page, if there is one."""

    plans: list[Plan]
    next: str | None


def page(
    ledger: Ledger,
    tray: Tray | None,
    limit: int,
    *,
    before: str | None = None,
    project_key: str | None = None,
) -> Page:
    standings = STANDINGS[tray] if tray else ()
    before = before and ledger.get(before).id  # An unknown one would pass for the last page.
    plans = ledger.plans(PlanFilter(project_key, standings, before, limit + 1))
    return Page(plans[:limit], plans[limit - 1].id if len(plans) > limit else None)
