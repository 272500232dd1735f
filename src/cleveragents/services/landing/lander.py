"""Apply and Revert: whole or not at all, however they are interrupted."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from cleveragents.domain.change import Change, path_text
from cleveragents.domain.errors import (
    CleverAgentsError,
    ConflictError,
    DisconnectedError,
    PlanError,
    listed,
)
from cleveragents.domain.event import RUNNER, Event, EventKind
from cleveragents.domain.moves import landing as moves
from cleveragents.domain.plan import Fault, Landing, Plan, Selection
from cleveragents.domain.profile import Gate
from cleveragents.domain.project import Destination
from cleveragents.services.gatekeeper import Gatekeeper
from cleveragents.services.landing import pushing, verification
from cleveragents.services.landing.routes import ROUTES, ToFiles
from cleveragents.services.landing.selection import selected
from cleveragents.services.ledger import Ledger, LostPlanError, Transition
from cleveragents.services.projects import ProjectService
from cleveragents.services.running.lease import Lease, Leases, Watcher, fault_of
from cleveragents.services.running.workbench import Workbench
from cleveragents.store.store import Store
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.clone import Clone

INTERRUPTED = Fault("The process was killed while it was writing.")
NOT_BEGUN = Fault("The process was killed before it wrote anything.")
DIED = Event(EventKind.NOTICE, RUNNER, "Its runner died")


class Lander:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        projects: ProjectService,
        gatekeeper: Gatekeeper,
        workbench: Workbench,
        recover_others: Callable[[], None],
        requeue: Callable[[Transition], None],
    ) -> None:
        self._store, self._ledger, self._projects = store, ledger, projects
        self._gatekeeper, self._workbench = gatekeeper, workbench
        self._recover_others, self._requeue = recover_others, requeue
        self._leases = Leases(store, ledger)

    def apply(self, plan: Plan, watcher: Watcher, *, raising: bool) -> Plan:
        """Land a plan whose Apply has started. On failure it waits at its gate again."""
        with self._leases.hold(plan, watcher) as lease:
            error = self._attempt(lease, self._apply)
            if lease.plan.is_running:
                self._after_apply(lease)
        if error and raising:
            raise error
        return self._revert_if_due(lease.plan)

    def revert(self, plan_id: str, who: str) -> Plan:
        with self._leases.hold(self._start_revert(plan_id, who), Watcher()) as lease:
            if error := self._attempt(lease, partial(self._revert, by_person=True)):
                raise error
        return lease.plan

    def recover(self, plan: Plan) -> Plan:
        """Finish or undo what a dead owner was doing, touching only paths that hold its bytes."""

        def adopt(transition: Transition, owner: str) -> None:
            if transition.plan.owner != plan.owner:
                raise LostPlanError(f"Plan {plan.id} is already being recovered.")
            transition.note(owner=owner)
            # Recovery starts over for as long as a remote is away, and that is no further death.
            if self._ledger.events(plan.id)[-1].message != DIED.message:
                transition.events.append(DIED)

        with ExitStack() as scope:
            if plan.journal:
                scope.enter_context(self._projects.checkout(plan.project).writing())
            lease = scope.enter_context(
                self._leases.hold(self._leases.take(plan.id, adopt), Watcher())
            )
            if lease.plan.journal:
                self._settle(lease, INTERRUPTED, may_finish=True)
            elif not lease.plan.landing:
                self._give_up(lease, NOT_BEGUN)
            if lease.plan.is_running:
                lease.make(moves.cut_short)
        return lease.plan

    def _attempt(self, lease: Lease, work: Callable[[Lease], None]) -> CleverAgentsError | None:
        """Do an Apply or a Revert. If it fails, the plan says why, and so does the result."""
        landed_before = lease.plan.landing
        try:
            work(lease)
        except (LostPlanError, DisconnectedError):
            raise
        except BaseException as error:
            plan = lease.plan
            if plan.journal:  # It could not be settled, which is now up to recovery.
                raise
            if plan.is_running and plan.landing == landed_before:
                self._give_up(lease, _fault(error, plan))
            if not isinstance(error, CleverAgentsError | OSError):
                raise
            if failed := lease.plan.fault:
                kind = type(error) if isinstance(error, CleverAgentsError) else PlanError
                return kind(failed.message, hint=failed.hint)
        return None

    def _apply(self, lease: Lease) -> None:
        plan = lease.plan
        selection = plan.selection or Selection()
        proposed = self._store.changes.get(plan.id, "proposed") if plan.files else []
        change = selected(proposed, selection)
        landing = Landing(
            (selection.to or plan.policy.apply_to) if change else Destination.FILES,
            paths=tuple(path_text(file.path) for file in change),
            partial=change != proposed,
        )

        def recheck(route: ToFiles) -> None:
            if plan.checks and not selection.skip_checks:
                result = route.result()
                verification.recheck(lease, self._workbench, result, proposed, route.landing)

        pushing.until_first(partial(self._land, lease, landing, change, recheck))

    def _revert(self, lease: Lease, *, by_person: bool = False) -> None:
        plan = lease.plan
        assert plan.landing
        landing = replace(plan.landing, reverting=True, written=False, commit=None)
        if by_person:
            with lease.open() as transition:
                transition.note(fault=None)
        change = [file.swapped() for file in self._store.changes.get(plan.id, "landed")]
        pushing.until_first(partial(self._land, lease, landing, change, lambda route: None))
        if by_person:
            with self._store.database.transaction():
                self._gatekeeper.learn(plan, Gate.SELECT_TOOL, approved=False)

    def _land(
        self, lease: Lease, landing: Landing, change: Change, verify: Callable[[ToFiles], None]
    ) -> None:
        if not landing.paths:
            self._conclude(lease, landing)
            return
        checkout = self._projects.checkout(lease.plan.project)
        with checkout.landing_turn(), ExitStack() as scope:
            self._recover_others()
            route = _route(checkout, lease.plan, landing, scope)
            route.prepare(change)
            verify(route)
            with checkout.writing():
                self._write(lease, route)

    def _write(self, lease: Lease, route: ToFiles) -> None:
        """A failure is settled before the locks go, so that nobody sees half of a change."""
        try:
            route.write(partial(self._intend, lease))
            self._conclude(lease, route.landing)
        except BaseException as error:
            lease.plan = self._ledger.get(lease.plan.id)
            if lease.plan.owner == lease.owner and lease.plan.journal:
                self._settle(lease, _fault(error, lease.plan), may_finish=False)
            raise

    def _intend(self, lease: Lease, landing: Landing | None, journal: Change | None) -> None:
        with lease.open() as transition:
            transition.note(journal=landing)
            if journal is not None:
                self._store.changes.put(lease.plan.id, "journal", journal)

    def _conclude(self, lease: Lease, landing: Landing, fault: Fault | None = None) -> None:
        with lease.open() as transition:
            plan = transition.plan
            if landing.reverting:
                self._store.changes.delete(plan.id, "journal", "landed")
                transition.make(moves.reverted(plan, fault))
                return
            self._store.changes.keep_journal_as_landed(plan.id)
            transition.make(moves.landed(plan, landing))
            if fault or not (plan.policy.after_apply and landing.paths and not landing.branch):
                transition.make(moves.rest(transition.plan, fault))

    def _settle(self, lease: Lease, fault: Fault, *, may_finish: bool) -> None:
        plan = lease.plan
        assert plan.journal
        with ExitStack() as scope:
            route = _route(self._projects.checkout(plan.project), plan, plan.journal, scope)
            settled = route.settle(
                self._store.changes.get(plan.id, "journal"), may_finish=may_finish
            )
        if settled.landing is None:
            self._give_up(lease, fault, settled.edited)
        elif settled.edited:
            outcome = (
                f"Nothing was committed. Every file was written, and {listed(settled.edited)} "
                "changed again afterwards, so they all stay as they are."
            )
            hint = "Look at `git diff`, and commit by hand."
            self._conclude(lease, settled.landing, replace(_ending(fault, outcome), hint=hint))
        else:
            self._conclude(lease, settled.landing)

    def _give_up(self, lease: Lease, fault: Fault, edited: tuple[str, ...] = ()) -> None:
        with lease.open() as transition:
            plan = transition.plan
            outcome = f"Nothing was {'reverted' if plan.landing else 'applied'}."
            if edited:
                outcome += f" Edited meanwhile, and left alone: {listed(edited)}."
            interrupted, fault = fault in (INTERRUPTED, NOT_BEGUN), _ending(fault, outcome)
            if plan.landing and plan.fault:  # The failure that set off this Revert.
                fault = replace(fault, message=f"{plan.fault.message}\n{fault.message}")
            self._store.changes.delete(plan.id, "journal")
            if plan.landing:
                transition.make(moves.rest(plan, fault))
            else:
                transition.make(moves.return_to_gate(plan, fault, transition.now))
                if interrupted:
                    self._requeue(transition)

    def _after_apply(self, lease: Lease) -> None:
        plan = lease.plan
        assert plan.landing
        with self._projects.after_apply_root(plan.project, plan.landing.commit) as root:
            fault = verification.after_apply(lease, root)
        with lease.open() as transition:
            transition.make(moves.rest(transition.plan, fault))
            if fault:
                self._gatekeeper.arrive(transition, Gate.REVERT)

    def _revert_if_due(self, plan: Plan) -> Plan:
        """Revert a plan whose profile has just passed the revert gate."""
        if not (plan.decision and plan.decision.gate is Gate.REVERT and plan.decision.passes):
            return plan
        started = self._start_revert(plan.id, f"profile {plan.automation_profile}")
        with self._leases.hold(started, Watcher()) as lease:
            self._attempt(lease, self._revert)
        return lease.plan

    def _start_revert(self, plan_id: str, who: str) -> Plan:
        return self._leases.start(plan_id, lambda plan, owner: moves.start_revert(plan, who, owner))


def _route(checkout: Checkout, plan: Plan, landing: Landing, scope: ExitStack) -> ToFiles:
    if isinstance(checkout, Clone):
        return pushing.route(checkout, plan, landing, scope)
    return ROUTES[landing.to](checkout, plan, landing, scope)


def _fault(error: BaseException, plan: Plan) -> Fault:
    fault = fault_of(error)
    if not isinstance(error, ConflictError) or fault.hint:
        return fault
    if plan.landing:
        return replace(fault, hint=f"Undo it by hand: `cleveragents diff {plan.id}` shows it.")
    return replace(fault, hint=f"Run `cleveragents retry {plan.id}` to redo it on your files.")


def _ending(fault: Fault, outcome: str) -> Fault:
    separator = "\n" if "\n" in fault.message else " "
    return replace(fault, message=fault.message + separator + outcome)
