"""Reclaiming disk space, by the state of each plan. Work that still may land is never taken."""

import time
from typing import NamedTuple

from cleveragents.domain.moves import control
from cleveragents.services.execution.workbench import Workbench
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Ledger
from cleveragents.services.projects import ProjectService
from cleveragents.store.plans import Standing

DAY_SECONDS = 24 * 3600
KEEP_DAYS_UNASKED = 90
MOST_AT_A_TIME = 5


class Collected(NamedTuple):
    workspaces: int
    clones: int
    changes: int


class Housekeeping:
    def __init__(self, installation: Installation, ledger: Ledger) -> None:
        self._store, self._ledger = installation.store, ledger
        self._projects, self._workbench = ProjectService(installation), Workbench(installation)

    def collect(self, keep_days: float, *, unapplied: bool = False) -> Collected:
        """Delete idle workspaces, unused clones, and the changes of plans that landed long ago.

        With `unapplied`, so do those that may hold the only copy of some work: the changes of
        cancelled, reverted and partly applied plans, and those that overwrote uncommitted work.
        """
        before = time.time() - keep_days * DAY_SECONDS
        standings = [Standing.FINISHED, *([Standing.SHELVED] if unapplied else [])]
        old = [plan_id for each in standings for plan_id in self._store.plans.oldest(each, before)]
        # Before the clones, whose objects they borrow.
        workspaces = self._workbench.trim(everything=True)
        clones = self._projects.remove_unused_clones()
        collected = Collected(workspaces, clones, sum(map(self._forget, old)))
        self._store.database.compact()
        return collected

    def tidy(self) -> None:
        """A little of the same after each run, which keeps disk use bounded with no `gc`."""
        before = time.time() - KEEP_DAYS_UNASKED * DAY_SECONDS
        for plan_id in self._store.plans.oldest(Standing.FINISHED, before, MOST_AT_A_TIME):
            self._forget(plan_id)
        self._workbench.trim()

    def _forget(self, plan_id: str) -> bool:
        with self._ledger.open(plan_id) as transition:
            if idle := transition.plan.is_terminal and not transition.plan.state.question:
                self._store.changes.delete_all(plan_id)
                self._store.shown.delete(plan_id)
                self._store.attachments.delete_all(plan_id)
                transition.make(control.collect)
        return idle
