"""Reclaiming disk space, by the state of each plan. Work that still may land is never taken."""

import time
from typing import TYPE_CHECKING, NamedTuple

from cleveragents.services.ledger import Ledger
from cleveragents.services.projects import ProjectService
from cleveragents.store.plans import Standing
from cleveragents.store.store import Store

if TYPE_CHECKING:
    from cleveragents.workspace.pool import Pool

DAY_SECONDS = 24 * 3600
KEEP_DAYS_UNASKED = 90
MOST_AT_A_TIME = 5


class Collected(NamedTuple):
    workspaces: int
    clones: int
    changes: int


class Housekeeping:
    def __init__(
        self, store: Store, ledger: Ledger, projects: ProjectService, pool: "Pool"
    ) -> None:
        self._store, self._ledger, self._projects, self._pool = store, ledger, projects, pool

    def collect(self, keep_days: float, *, unapplied: bool = False) -> Collected:
        """Delete idle workspaces, unused clones, and the changes of plans that landed long ago.

        With `unapplied`, the diffs of cancelled, reverted and partly applied plans go too.
        """
        before = time.time() - keep_days * DAY_SECONDS
        standings = [Standing.FINISHED, *([Standing.SHELVED] if unapplied else [])]
        old = [plan_id for each in standings for plan_id in self._store.plans.oldest(each, before)]
        workspaces = self._pool.trim(keep=0)  # Before the clones, whose objects they borrow.
        clones = self._projects.remove_unused_clones()
        collected = Collected(workspaces, clones, sum(map(self._forget, old)))
        self._store.database.compact()
        return collected

    def tidy(self) -> None:
        """A little of the same after each run, which keeps disk use bounded with no `gc`."""
        before = time.time() - KEEP_DAYS_UNASKED * DAY_SECONDS
        for plan_id in self._store.plans.oldest(Standing.FINISHED, before, MOST_AT_A_TIME):
            self._forget(plan_id)
        self._pool.trim()

    def _forget(self, plan_id: str) -> bool:
        with self._ledger.open(plan_id) as transition:
            if idle := transition.plan.is_terminal and not transition.plan.question:
                self._store.changes.delete(plan_id, "proposed", "landed")
                self._store.attachments.delete(plan_id, "memory", "output")
                transition.note(collected=True)
        return idle
