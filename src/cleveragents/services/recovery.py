"""Noticing that a plan's owner has died, and leaving the plan in a state that says so.

docs/architecture.md has the diagram.
"""

import time
from contextlib import suppress

from cleveragents.domain.errors import CleverAgentsError, StorageError
from cleveragents.domain.fault import Cause, Fault
from cleveragents.domain.plan import Plan
from cleveragents.domain.state import Phase, Running
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Ledger, LostPlanError
from cleveragents.services.scheduling.scheduler import Place, Scheduler

# A server sweeps twice a second, which is too often to call on a remote that is away.
REMOTE_RETRY_SECONDS = 5


class Recovery:
    """Every command starts with a sweep, so the code that it rarely needs is imported late."""

    def __init__(self, installation: Installation, ledger: Ledger, scheduler: Scheduler) -> None:
        self._installation, self._ledger, self._scheduler = installation, ledger, scheduler
        self._store = installation.store
        self._retry_at: dict[str, float] = {}

    def sweep(self) -> None:
        """Recover every plan whose owner on this machine is gone."""
        for plan_id, owner in self._store.plans.owners():
            is_due = self._retry_at.get(plan_id, 0) <= time.monotonic()
            if is_due and self._store.owners.is_dead(owner):
                self.current(plan_id)

    def sweep_other_machines(self) -> None:
        """Recover every remote project's plan whose owner's heartbeat has stopped."""
        for plan_id, owner in self._store.heartbeats.abandoned(self._store.owners.process):
            if (plan := self._ledger.get(plan_id)).state.owner == owner:
                self._recover(plan)

    def current(self, plan_id: str) -> Plan:
        """The plan, recovered first if it needs to be."""
        plan = self._ledger.get(plan_id)
        if not (plan.state.owner and self._store.owners.is_dead(plan.state.owner)):
            return plan
        try:
            return self._recover(plan)
        except StorageError as error:  # Reading and `gc` must go on working on a full disk.
            self._installation.notice(f"The runner of plan {plan.id} has died. {error}")
            return plan

    def _recover(self, plan: Plan) -> Plan:
        """Take a plan from its owner, whose later writes are refused from here on."""
        with suppress(LostPlanError):
            if isinstance(plan.state, Running):
                self._recover_phase(plan)
            else:
                self._recover_operation(plan)
        return self._ledger.get(plan.id)

    def _recover_phase(self, plan: Plan) -> None:
        from cleveragents.domain.moves import interruption, work

        on_worker = self._scheduler.place(plan) is Place.WORKERS
        with self._ledger.open(plan.id, plan.state.owner) as transition:
            # Waiting needs no process, provided that the agent's edits so far are on this disk.
            if transition.plan.state.question and not on_worker:
                transition.make(work.suspend)
                return
            message, resumes = "Its runner was killed or interrupted.", plan.agent.abilities.resumes
            transition.make(work.fail, Fault(message, cause=Cause.KILLED, keeps_work=resumes))
            if on_worker:
                transition.make(interruption.restart_phase)
                if not transition.plan.state.fault:
                    self._store.attachments.delete(plan.id, "memory")

    def _recover_operation(self, plan: Plan) -> None:
        from cleveragents.services.apply.operations import Operations
        from cleveragents.services.lease import Watcher

        operations = Operations(self._installation, self._ledger, self._scheduler)
        try:
            plan = operations.recover(plan)
            self._retry_at.pop(plan.id, None)
            if plan.is_runnable and self._scheduler.place(plan) is Place.HERE:
                operations.run(operations.start(plan.id), Watcher())
                plan = self._ledger.get(plan.id)
            now = f"It is now {plan.processing_state}." if plan.phase is Phase.APPLY else None
            outcome = " ".join(filter(None, (now, plan.error)))
        except LostPlanError:
            raise
        except (CleverAgentsError, OSError) as error:
            told = plan.id in self._retry_at
            wait = REMOTE_RETRY_SECONDS if plan.project.is_remote else 0
            self._retry_at[plan.id] = time.monotonic() + wait
            if told:
                return
            outcome = f"It cannot be put right yet, and will be tried again: {error}"
        self._installation.notice(f"Plan {plan.id} was interrupted. {outcome}")
