"""Apply and Revert: whole or not at all, however they are interrupted."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from cleveragents.domain.change import Change, path_text
from cleveragents.domain.errors import CleverAgentsError, DisconnectedError, PlanError
from cleveragents.domain.event import RUNNER, Event, EventKind
from cleveragents.domain.moves import landing as moves
from cleveragents.domain.plan import Landing, Plan, Selection
from cleveragents.domain.profile import Gate
from cleveragents.domain.project import Destination
from cleveragents.services.gatekeeper import Gatekeeper
from cleveragents.services.landing import pushing, verification
from cleveragents.services.landing.journal import (
    INTERRUPTED,
    NOT_BEGUN,
    Journal,
    explained,
    route_for,
)
from cleveragents.services.landing.routes import ToFiles
from cleveragents.services.landing.selection import selected
from cleveragents.services.ledger import Ledger, LostPlanError, Transition
from cleveragents.services.projects import ProjectService
from cleveragents.services.running.lease import Lease, Leases, Watcher
from cleveragents.services.running.workbench import Workbench
from cleveragents.store.store import Store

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
        self._recover_others = recover_others
        self._leases, self._journal = Leases(store, ledger), Journal(store, ledger, requeue)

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
                self._journal.settle(lease, self._projects.checkout(plan.project), INTERRUPTED)
            elif not lease.plan.landing:
                self._journal.give_up(lease, NOT_BEGUN)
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
                self._journal.give_up(lease, explained(error, plan))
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
            lease.note(fault=None)
        change = [file.swapped() for file in self._store.changes.get(plan.id, "landed")]

        def warn(route: ToFiles) -> None:
            for caveat in route.caveats(change):
                lease.log(EventKind.NOTICE, caveat)

        pushing.until_first(partial(self._land, lease, landing, change, warn))
        with self._store.database.transaction():
            if by_person:
                self._gatekeeper.learn(plan, Gate.SELECT_TOOL, approved=False)
            else:
                self._gatekeeper.withdraw_approval(plan)

    def _land(
        self, lease: Lease, landing: Landing, change: Change, verify: Callable[[ToFiles], None]
    ) -> None:
        if not landing.paths:
            self._journal.conclude(lease, landing)
            return
        checkout = self._projects.checkout(lease.plan.project)
        with checkout.landing_turn(), ExitStack() as scope:
            self._recover_others()
            route = route_for(checkout, lease.plan, landing, scope)
            route.prepare(change)
            verify(route)
            self._journal.write(lease, checkout, route)

    def _after_apply(self, lease: Lease) -> None:
        plan = lease.plan
        assert plan.landing
        with self._projects.after_apply_root(plan.project, plan.landing.commit) as root:
            fault = verification.after_apply(lease, root)
        with lease.open() as transition:
            transition.make(moves.rest(transition.plan, fault))
            if fault:
                transition.note(landing=replace(plan.landing, failure=fault.message))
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
