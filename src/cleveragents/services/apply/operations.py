"""Apply and Revert: whole or not at all, however they are interrupted.

Both take the same steps on their target: prepare, check, write. A write that stops is settled
before the checkout's lock goes. If its process dies, `recover` settles it from the journal.
"""

from contextlib import ExitStack, suppress
from functools import partial

from cleveragents.domain.errors import CleverAgentsError, DisconnectedError
from cleveragents.domain.event import EventKind
from cleveragents.domain.fault import Cause, Fault, fault_of
from cleveragents.domain.moves import interruption, work
from cleveragents.domain.moves import operations as moves
from cleveragents.domain.operation import Outcome, Overtaken, Refused, Revert, Written
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import Gate
from cleveragents.domain.state import AfterApply, Operating, OperationQueued, Phase
from cleveragents.services.apply.after_apply import after_apply
from cleveragents.services.apply.journal import Journal
from cleveragents.services.apply.order import Order, order_of
from cleveragents.services.apply.recheck import Recheck
from cleveragents.services.apply.targets.choice import target_for
from cleveragents.services.apply.targets.target import Rewritten, Target
from cleveragents.services.execution.workbench import Workbench
from cleveragents.services.gatekeeper import Gatekeeper
from cleveragents.services.installation import Installation
from cleveragents.services.lease import Lease, Leases, Watcher
from cleveragents.services.ledger import Ledger, LostPlanError, Transition
from cleveragents.services.projects import ProjectService
from cleveragents.services.scheduling.scheduler import Place, Scheduler
from cleveragents.workspace.checkout import Checkout

MOST_TRIES = 5
KILLED_WRITING = Fault("The process was killed while it was writing.", cause=Cause.KILLED)
KILLED_EARLY = Fault("The process was killed before it wrote anything.", cause=Cause.KILLED)
KILLED_AFTER = Fault(
    "The change is in place, but its runner was stopped. "
    "The `after_apply` commands may not have run to the end.",
    "Run them yourself, or revert the plan.",
)


class Operations:
    def __init__(self, installation: Installation, ledger: Ledger, scheduler: Scheduler) -> None:
        self._store, self._ledger, self._scheduler = installation.store, ledger, scheduler
        self._projects, self._workbench = ProjectService(installation), Workbench(installation)
        self._gatekeeper, self._leases = Gatekeeper(installation), Leases(self._store, ledger)

    def start(self, plan_id: str) -> Plan:
        """Take a plan whose Apply or Revert is queued."""
        return self._leases.take(plan_id, moves.start)

    def run(self, started: Plan, watcher: Watcher) -> Outcome | None:
        """Carry out the operation, and what follows it. None if the plan was taken meanwhile."""
        outcome = None
        with self._leases.hold(started, watcher) as lease, suppress(LostPlanError):
            outcome = self._perform(lease)
            if isinstance(lease.plan.state, AfterApply):
                self._run_after_apply(lease)
            if isinstance(lease.plan.state, Operating):  # The profile passed the revert gate.
                self._perform(lease)
        return outcome

    def recover(self, plan: Plan) -> Plan:
        """Take a plan from its dead owner, and leave what that was writing whole or undone."""
        # Recovery starts over for as long as a remote is away, and that is no further death.
        is_new_death = self._ledger.events(plan.id)[-1].message != moves.DIED
        with ExitStack() as scope:
            if plan.state.intent:
                checkout = self._projects.checkout(plan.project)
                scope.enter_context(checkout.writing())
            adopt = partial(moves.adopt, is_new_death=is_new_death)
            plan = self._leases.take(plan.id, adopt, held_by=plan.state.owner)
            lease = scope.enter_context(self._leases.hold(plan, Watcher()))
            if plan.state.intent:
                target = self._target(lease, order_of(plan, self._store.changes), scope)
                self._conclude(lease, target.settle(KILLED_WRITING))
            elif plan.state.operation:
                self._conclude(lease, Refused(KILLED_EARLY))
            if isinstance(lease.plan.state, AfterApply):  # Those commands are never run again.
                lease.make(moves.end_after_apply, KILLED_AFTER)
        return lease.plan

    def _perform(self, lease: Lease) -> Outcome:
        """Every way out of here concludes the operation, or leaves its intent for recovery."""
        try:
            order = order_of(lease.plan, self._store.changes)
            if not order.result.paths:
                return self._conclude(lease, Written(order.result))
            checkout = self._projects.checkout(lease.plan.project)
            with checkout.operation_turn():
                self._recover_others(lease.plan)
                return self._until_not_overtaken(lease, order, checkout)
        except (LostPlanError, DisconnectedError):
            raise
        except BaseException as error:
            state = self._ledger.get(lease.plan.id).state
            if state.owner != lease.owner or state.intent or not state.operation:
                raise
            outcome = self._conclude(lease, Refused(fault_of(error)))
            _raise_if_unexpected(error)
            return outcome

    def _until_not_overtaken(self, lease: Lease, order: Order, checkout: Checkout) -> Outcome:
        recheck = Recheck(self._store, self._workbench, lease, order, checkout)
        for _ in range(MOST_TRIES):
            with ExitStack() as scope:
                target = self._target(lease, order, scope)
                target.prepare()
                recheck.until_settled(target)
                with checkout.writing():
                    outcome = self._write(lease, target, recheck)
            if not isinstance(outcome, Overtaken):
                return outcome
            reason = outcome.reason
        message = f"{reason} That happened {MOST_TRIES} times in a row."
        return self._conclude(lease, Refused(Fault(message, "Try again when it is quieter.")))

    def _write(self, lease: Lease, target: Target, recheck: Recheck) -> Outcome | Overtaken:
        try:
            while isinstance(written := target.write(), Rewritten):
                recheck.require_pass(target)
        except (LostPlanError, DisconnectedError):
            raise
        except BaseException as error:
            if not lease.current().state.intent:
                raise
            outcome = self._conclude(lease, target.settle(fault_of(error)))
            _raise_if_unexpected(error)
            return outcome
        return written if isinstance(written, Overtaken) else self._conclude(lease, written)

    def _conclude(self, lease: Lease, outcome: Outcome) -> Outcome:
        """End the operation, the journal and the record of trust in one transaction."""
        with lease.open() as transition:
            if isinstance(outcome, Refused):
                self._record_refusal(transition, outcome)
            elif isinstance(transition.plan.state.operation, Revert):
                self._record_revert(transition, outcome)
            else:
                self._record_apply(transition, outcome)
            self._store.changes.delete(lease.plan.id, "journal")
        return outcome

    def _record_apply(self, transition: Transition, written: Written) -> None:
        plan, landed = transition.plan, written.result
        self._store.changes.keep_journal_as_landed(plan.id)
        is_verdict = landed.paths or landed.partial
        if plan.state.operation and plan.state.operation.by_person and is_verdict:
            self._gatekeeper.learn(plan, Gate.SELECT_TOOL, approved=not landed.partial)
        transition.make(moves.applied, written)
        if written.fault:
            transition.make(work.log, EventKind.ERRORED, written.fault.message)

    def _record_revert(self, transition: Transition, written: Written) -> None:
        plan = transition.plan
        self._store.changes.delete(plan.id, "landed")
        self._gatekeeper.withdraw_approval(plan)
        if plan.state.operation and plan.state.operation.by_person and written.result.paths:
            self._gatekeeper.learn(plan, Gate.SELECT_TOOL, approved=False)
        transition.make(moves.reverted, written)

    def _record_refusal(self, transition: Transition, refused: Refused) -> None:
        """After a kill, a worker's operation starts again, as does a Revert that a gate ordered."""
        plan, operation = transition.plan, transition.plan.state.operation
        assert operation
        transition.make(moves.refused, refused, transition.now)
        is_owed = isinstance(operation, Revert) and operation.failure is not None
        is_restartable = is_owed or self._scheduler.place(plan) is Place.WORKERS
        if (
            refused.fault.cause is Cause.KILLED
            and is_restartable
            and interruption.may_restart(plan)
        ):
            transition.make(interruption.restart_operation, operation)

    def _run_after_apply(self, lease: Lease) -> None:
        plan = lease.plan
        assert plan.state.landed
        with self._projects.after_apply_root(plan.project, plan.state.landed.commit) as root:
            failure = after_apply(lease, root)
        with lease.open() as transition:
            transition.make(moves.end_after_apply, failure)
            if failure:
                self._gatekeeper.arrive(transition, Gate.REVERT)
            # The Revert has an owner from its first moment, so that a kill cannot go unnoticed.
            if isinstance(transition.plan.state, OperationQueued):
                transition.make(moves.start, lease.owner)

    def _recover_others(self, plan: Plan) -> None:
        """A dead process may have left half of another plan's write in this same project."""
        for plan_id, owner in self._store.plans.owners():
            if self._store.owners.is_dead(owner):
                other = self._ledger.get(plan_id)
                is_rival = other.phase is Phase.APPLY and other.project.key == plan.project.key
                if is_rival and other.state.owner == owner:
                    with suppress(LostPlanError):
                        self.recover(other)

    def _target(self, lease: Lease, order: Order, scope: ExitStack) -> Target:
        checkout = self._projects.checkout(lease.plan.project)
        return target_for(checkout, order, Journal(self._store, lease), scope)


def _raise_if_unexpected(error: BaseException) -> None:
    """The plan has recorded the error. Only an interruption or a bug goes further."""
    if not isinstance(error, CleverAgentsError | OSError):
        raise error
