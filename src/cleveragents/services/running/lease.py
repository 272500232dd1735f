"""A runner's hold on a plan, from the start of a phase to its end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from cleveragents.domain.errors import CleverAgentsError, StorageError, system_error
from cleveragents.domain.event import RUNNER, Event, EventKind
from cleveragents.domain.moves import Move
from cleveragents.domain.plan import Fault, Plan
from cleveragents.services.ledger import Ledger, LostPlanError, Output, Transition
from cleveragents.store.store import Store

POLL_SECONDS = 0.3
OUTPUT_CHARS = 64_000


class Watcher:
    """Whoever started a run. Override what you need: by default nobody is watching."""

    def output(self, text: str) -> None:
        """The agent or a check printed something."""

    def question(self, plan: Plan) -> None:
        """A step is waiting. Answer it before returning, and the agent goes on with no restart."""

    def winding_down(self) -> bool:
        """True makes the agent stop at its next step, and leaves the plan queued."""
        return False

    def aborted(self) -> bool:
        """True ends the running command now, and leaves the plan errored."""
        return False


class Lease:
    def __init__(self, store: Store, ledger: Ledger, plan: Plan, watcher: Watcher) -> None:
        assert plan.owner
        self._store, self._ledger = store, ledger
        self.plan, self.owner, self.watcher = plan, plan.owner, watcher
        self._output = self._saved_output = ledger.output(plan.id)
        self._polled_at = time.monotonic()
        self._lost = False

    @contextmanager
    def open(self) -> Iterator[Transition]:
        """Change the plan, unless it was taken from this runner."""
        output = self._output
        with self._ledger.open(self.plan.id, self.owner) as transition:
            yield transition
            if output is not self._saved_output:
                self._store.attachments.put(self.plan.id, "output", msgspec.json.encode(output))
        self.plan, self._saved_output = transition.plan, output

    def make(self, move: Callable[[Plan], Move]) -> Plan:
        with self.open() as transition:
            transition.make(move(transition.plan))
        return self.plan

    def note(self, **bookkeeping: Any) -> None:
        """Change fields that do not move the plan."""
        with self.open() as transition:
            transition.note(**bookkeeping)

    def log(self, kind: EventKind, message: str) -> None:
        """Add an event that moves nothing."""
        with self.open() as transition:
            transition.events.append(Event(kind, RUNNER, message))

    def current(self) -> Plan:
        """The plan as it is now, provided that it is still this runner's."""
        plan = self._ledger.get(self.plan.id)
        if plan.owner != self.owner:
            raise LostPlanError(f"Plan {plan.id} is no longer this runner's.")
        self.plan = plan
        return plan

    def output(self, text: str) -> None:
        text = text.encode(errors="replace").decode()
        total, tail = self._output
        self._output = Output(total + len(text), (tail + text)[-OUTPUT_CHARS:])
        self.watcher.output(text)
        self._poll()

    def should_stop(self) -> bool:
        self._poll()
        return self._lost or self.watcher.aborted()

    def raise_if_stopped(self) -> None:
        self.current()
        if self.watcher.aborted():
            raise CleverAgentsError("The runner was stopped before the phase ended.")

    def _poll(self) -> None:
        """Now and then, share the latest output and see whether the plan is still ours."""
        if time.monotonic() - self._polled_at < POLL_SECONDS:
            return
        self._polled_at = time.monotonic()
        try:
            # Work goes on while the database is away: the write that ends the phase decides.
            with suppress(StorageError):
                if self._output is self._saved_output:
                    self.current()
                    return
                with self.open():
                    pass
        except LostPlanError:
            self._lost = True


class Leases:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store, self._ledger = store, ledger

    def start(self, plan_id: str, start: Callable[[Plan, str], Move]) -> Plan:
        """Make the move that puts a plan in this process's hands."""
        return self.take(plan_id, lambda each, owner: each.make(start(each.plan, owner)))

    def take(self, plan_id: str, hand_over: Callable[[Transition, str], None]) -> Plan:
        """Give a plan a new owner in this process, which `hand_over` must record."""
        owner = self._store.owners.acquire()
        try:
            with self._ledger.open(plan_id) as transition:
                hand_over(transition, owner)
        except BaseException:
            self._store.owners.release(owner)
            raise
        return transition.plan

    @contextmanager
    def hold(self, plan: Plan, watcher: Watcher) -> Iterator[Lease]:
        """Work on a started plan. If the block leaves it unfinished, recovery will find it."""
        try:
            yield Lease(self._store, self._ledger, plan, watcher)
        finally:
            self._store.owners.release(plan.owner or "")


def fault_of(error: BaseException, *, keeps_work: bool = False) -> Fault:
    """Any exception, as a reason that a person can act on."""
    if isinstance(error, OSError):
        error = system_error(error)
    if isinstance(error, CleverAgentsError):
        message, hint = error.message, error.hint
    elif isinstance(error, Exception):
        message, hint = f"Unexpected {type(error).__name__}: {error}", None
    else:
        message, hint = "Interrupted.", None
    return Fault(message.encode(errors="backslashreplace").decode(), hint, keeps_work)
