"""The runner: takes a plan through whatever is queued, up to the next closed gate."""

from cleveragents.domain.errors import PlanError
from cleveragents.domain.operation import Outcome
from cleveragents.domain.plan import Plan
from cleveragents.domain.state import Phase
from cleveragents.services.apply.operations import Operations
from cleveragents.services.execution.phases import Phases
from cleveragents.services.installation import Installation
from cleveragents.services.lease import Watcher
from cleveragents.services.ledger import Ledger
from cleveragents.services.scheduling.scheduler import Place, Scheduler


class Runner:
    """A failure is recorded in the plan, and not raised."""

    def __init__(self, installation: Installation, ledger: Ledger, scheduler: Scheduler) -> None:
        self._ledger, self._scheduler = ledger, scheduler
        self.phases = Phases(installation, ledger)
        self._operations = Operations(installation, ledger, scheduler)

    def run(self, plan_id: str, watcher: Watcher) -> Plan:
        plan = self._ledger.get(plan_id)
        is_reachable = self._scheduler.place(plan) is not Place.OTHER_MACHINE
        while is_reachable and plan.is_runnable and not watcher.winding_down():
            self.run_phase(plan, watcher)
            plan = self._ledger.get(plan.id)
        return plan

    def run_phase(self, plan: Plan, watcher: Watcher) -> Outcome | None:
        """Run what the plan is queued for, unless another runner gets there first.

        Return the outcome, if that was an Apply or a Revert.
        """
        is_operation = plan.phase is Phase.APPLY
        try:
            if is_operation:
                started = self._operations.start(plan.id)
            else:
                started = self.phases.start(plan.id, plan.phase)
        except PlanError:
            return None
        if is_operation:
            return self._operations.run(started, watcher)
        self.phases.run(started, watcher)
        return None
