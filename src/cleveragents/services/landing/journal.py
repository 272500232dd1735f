"""The record of a write to a project: its intent first, and then how it ended."""

from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace

from cleveragents.domain.change import Change
from cleveragents.domain.errors import ConflictError, listed
from cleveragents.domain.moves import landing as moves
from cleveragents.domain.plan import Fault, Landing, Plan
from cleveragents.services.landing import pushing
from cleveragents.services.landing.routes import ROUTES, ToFiles
from cleveragents.services.ledger import Ledger, Transition
from cleveragents.services.running.lease import Lease, fault_of
from cleveragents.store.store import Store
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.clone import Clone

INTERRUPTED = Fault("The process was killed while it was writing.")
NOT_BEGUN = Fault("The process was killed before it wrote anything.")


class Journal:
    """Every write ends in `conclude` or `give_up`, through `settle` if it was cut short."""

    def __init__(self, store: Store, ledger: Ledger, requeue: Callable[[Transition], None]) -> None:
        self._changes, self._ledger, self._requeue = store.changes, ledger, requeue

    def write(self, lease: Lease, checkout: Checkout, route: ToFiles) -> None:
        """A failure is settled before the lock goes, so that nobody sees half of a change."""

        def intend(landing: Landing | None, change: Change | None) -> None:
            with lease.open() as transition:
                transition.note(journal=landing)
                if change is not None:
                    self._changes.put(lease.plan.id, "journal", change)

        with checkout.writing():
            try:
                route.write(intend)
                self.conclude(lease, route.landing)
            except BaseException as error:
                plan = lease.plan = self._ledger.get(lease.plan.id)
                if plan.owner == lease.owner and plan.journal:
                    self.settle(lease, checkout, explained(error, plan))
                raise

    def settle(self, lease: Lease, checkout: Checkout, fault: Fault) -> None:
        """Make a stopped write whole or undo it. Only one that was killed may be finished."""
        plan = lease.plan
        assert plan.journal
        with ExitStack() as scope:
            landing, edited = route_for(checkout, plan, plan.journal, scope).settle(
                self._changes.get(plan.id, "journal"), may_finish=fault is INTERRUPTED
            )
        if landing is None:
            self.give_up(lease, fault, edited)
        elif edited:
            outcome = (
                f"Nothing was committed. Every file was written, and {listed(edited)} "
                "changed again afterwards, so they all stay as they are."
            )
            hint = "Look at `git diff`, and commit by hand."
            self.conclude(lease, landing, replace(_ending(fault, outcome), hint=hint))
        else:
            self.conclude(lease, landing)

    def conclude(self, lease: Lease, landing: Landing, fault: Fault | None = None) -> None:
        """The write stands. The plan keeps running only if `after_apply` is still to come."""
        with lease.open() as transition:
            plan = transition.plan
            if landing.reverting:
                self._changes.delete(plan.id, "journal", "landed")
                transition.make(moves.reverted(plan, fault))
                return
            self._changes.keep_journal_as_landed(plan.id)
            transition.make(moves.landed(plan, landing))
            if fault or not (plan.policy.after_apply and landing.paths and not landing.branch):
                transition.make(moves.rest(transition.plan, fault))

    def give_up(self, lease: Lease, fault: Fault, edited: tuple[str, ...] = ()) -> None:
        """Nothing stands: an Apply waits at its gate again, and a Revert stays applied."""
        with lease.open() as transition:
            plan = transition.plan
            self._changes.delete(plan.id, "journal")
            outcome = f"Nothing was {'reverted' if plan.landing else 'applied'}."
            if edited:
                outcome += f" Edited meanwhile, and left alone: {listed(edited)}."
            told = _ending(fault, outcome)
            if plan.landing:
                if cause := plan.landing.failure:
                    told = replace(told, message=f"{cause}\n{told.message}")
                transition.make(moves.rest(plan, told))
            else:
                transition.make(moves.return_to_gate(plan, told, transition.now))
                if fault in (INTERRUPTED, NOT_BEGUN):
                    self._requeue(transition)


def route_for(checkout: Checkout, plan: Plan, landing: Landing, scope: ExitStack) -> ToFiles:
    if isinstance(checkout, Clone):
        return pushing.route(checkout, plan, landing, scope)
    return ROUTES[landing.to](checkout, plan, landing, scope)


def explained(error: BaseException, plan: Plan) -> Fault:
    """The error as a fault. A conflict gains the way out of it."""
    fault = fault_of(error)
    if not isinstance(error, ConflictError) or fault.hint:
        return fault
    if plan.landing:
        return replace(fault, hint=f"Undo it by hand: `cleveragents diff {plan.id}` shows it.")
    return replace(fault, hint=f"Run `cleveragents retry {plan.id}` to redo it on your files.")


def _ending(fault: Fault, outcome: str) -> Fault:
    separator = "\n" if "\n" in fault.message else " "
    return replace(fault, message=fault.message + separator + outcome)
