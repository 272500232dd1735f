"""Noticing that a plan's runner has died, and leaving the plan in a state that says so."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from cleveragents.domain.errors import CleverAgentsError, StorageError
from cleveragents.domain.plan import Fault, Phase, Plan
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Ledger, LostPlanError
from cleveragents.services.team.dispatch import Dispatch

if TYPE_CHECKING:
    from cleveragents.services.landing.lander import Lander

# A server sweeps twice a second, which is too often to call on a remote that is away.
REMOTE_RETRY_SECONDS = 5


class Recovery:
    def __init__(
        self,
        installation: Installation,
        ledger: Ledger,
        dispatch: Dispatch,
        lander: Callable[[], "Lander"],
    ) -> None:
        self._installation, self._ledger, self._lander = installation, ledger, lander
        self._owners, self._dispatch = installation.store.owners, dispatch
        self._retry_at: dict[str, float] = {}

    def sweep(self) -> None:
        """Recover every plan whose runner on this machine is gone."""
        for plan_id, owner in self._installation.store.plans.owners():
            if self._owners.is_dead(owner) and self._retry_at.get(plan_id, 0) <= time.monotonic():
                self.current(plan_id)

    def current(self, plan_id: str) -> Plan:
        """The plan, recovered first if it needs to be."""
        plan = self._ledger.get(plan_id)
        try:
            return self.recover(plan) if plan.owner and self._owners.is_dead(plan.owner) else plan
        except StorageError as error:  # Reading and `gc` must go on working on a full disk.
            self._installation.notice(f"The runner of plan {plan.id} has died. {error}")
            return plan

    def recover(self, plan: Plan) -> Plan:
        """Take a plan from its owner, whose later writes are refused from here on."""
        with suppress(LostPlanError):
            if plan.phase is Phase.APPLY:
                self._recover_landing(plan)
            else:
                self._recover_work(plan)
        return self._ledger.get(plan.id)

    def _recover_work(self, plan: Plan) -> None:
        from cleveragents.domain.moves import work

        resumable = not plan.agent.is_command
        with self._ledger.open(plan.id, plan.owner) as transition:
            # Waiting needs no process, provided that the agent's edits so far are on this disk.
            if transition.plan.question and not self._dispatch.is_for_workers(plan):
                transition.make(work.suspend(transition.plan))
            else:
                fault = Fault("Its runner was killed or interrupted.", keeps_work=resumable)
                transition.make(work.fail(transition.plan, fault))
                self._dispatch.requeue(transition)

    def _recover_landing(self, plan: Plan) -> None:
        try:
            recovered = self._lander().recover(plan)
            outcome = recovered.error or f"It is now {recovered.processing_state}."
            self._retry_at.pop(plan.id, None)
        except LostPlanError:
            raise
        except (CleverAgentsError, OSError) as error:
            told = plan.id in self._retry_at
            wait = REMOTE_RETRY_SECONDS if plan.project.is_remote else 0
            self._retry_at[plan.id] = time.monotonic() + wait
            if told:
                return
            outcome = f"It cannot be put right yet, and will be tried again: {error}"
        self._installation.notice(f"Plan {plan.id} was interrupted as it landed. {outcome}")
