"""Reading plans: one, many or a page of them, and what a caller may do with each."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import StrEnum
from functools import cache
from itertools import islice
from typing import NamedTuple

from cleveragents.domain import permissions
from cleveragents.domain.access import Caller
from cleveragents.domain.errors import UsageError
from cleveragents.domain.event import Event
from cleveragents.domain.permissions import Command
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import AutomationProfile
from cleveragents.domain.project import Project
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Ledger
from cleveragents.services.recovery import Recovery
from cleveragents.store.plans import OPEN, PlanFilter, Standing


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


class PlanQueries:
    def __init__(self, installation: Installation, ledger: Ledger, recovery: Recovery) -> None:
        self._installation, self._ledger, self._recovery = installation, ledger, recovery
        self._store = installation.store

    def get(self, plan_id: str) -> Plan:
        """The plan with that id or unique prefix. One whose runner has died is recovered first."""
        return self._recovery.current(plan_id)

    def newest(
        self, project: Project | None, *, ended_too: bool, limit: int | None = None
    ) -> Iterator[Plan]:
        """The plans of one project or of all, newest first, read as they are wanted."""
        wanted = PlanFilter(
            project.key if project else None, () if ended_too else OPEN, limit=limit
        )
        return islice(self._store.plans.each(wanted), limit)

    def page(
        self,
        tray: Tray | None,
        limit: int,
        *,
        before: str | None = None,
        project: Project | None = None,
    ) -> Page:
        standings = STANDINGS[tray] if tray else ()
        before = before and self._ledger.get(before).id  # An unknown one would pass for the end.
        wanted = PlanFilter(project.key if project else None, standings, before, limit + 1)
        plans = self._store.plans.matching(wanted)
        return Page(plans[:limit], plans[limit - 1].id if len(plans) > limit else None)

    def allowed_to(self, caller: Caller) -> Callable[[Plan], set[Command]]:
        """What tells which commands the caller may give a plan. It reads the ceiling only once."""
        ceiling = cache(self._ceiling)

        def allowed(plan: Plan) -> set[Command]:
            autonomy = plan.controls.autonomy
            if plan.digest_to_answer:
                autonomy = autonomy.capped(ceiling(), plan.request.policy.ceiling)
            return permissions.allowed(plan, caller, autonomy.profile)

        return allowed

    def last_event_id(self) -> int:
        return self._store.events.last_id()

    def events_since(self, after: int, limit: int) -> list[Event]:
        """The events of every plan, in order."""
        return self._store.events.since(after, limit)

    def _ceiling(self) -> AutomationProfile | None:
        from cleveragents.services.profiles import AutomationProfileService

        with suppress(UsageError):  # A slip in the config must not make plans unreadable.
            return AutomationProfileService(self._installation).ceiling()
        return None
