"""Owning a plan, from the start of a phase to its end. docs/architecture.md has the diagram."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Concatenate, ParamSpec

import msgspec

from cleveragents.domain.errors import CleverAgentsError, StorageError
from cleveragents.domain.event import EventKind
from cleveragents.domain.moves import work
from cleveragents.domain.moves.move import Move
from cleveragents.domain.plan import Plan
from cleveragents.services.ledger import Ledger, LostPlanError, Output, Transition
from cleveragents.store.store import Store

P = ParamSpec("P")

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
        assert plan.state.owner
        self._store, self._ledger = store, ledger
        self.plan, self.owner, self.watcher = plan, plan.state.owner, watcher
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

    def make(
        self, move: Callable[Concatenate[Plan, P], Move], *arguments: P.args, **named: P.kwargs
    ) -> None:
        with self.open() as transition:
            transition.make(move, *arguments, **named)

    def log(self, kind: EventKind, message: str) -> None:
        self.make(work.log, kind, message)

    def current(self) -> Plan:
        """The plan as it is now, provided that it is still this runner's."""
        plan = self._ledger.get(self.plan.id)
        if plan.state.owner != self.owner:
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

    def take(
        self, plan_id: str, move: Callable[[Plan, str], Move], *, held_by: str | None = None
    ) -> Plan:
        """Give a plan an owner in this process. With `held_by`, take it only from that owner."""
        owner = self._store.owners.acquire()
        try:
            with self._ledger.open(plan_id, held_by) as transition:
                transition.make(move, owner)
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
            self._store.owners.release(plan.state.owner or "")
