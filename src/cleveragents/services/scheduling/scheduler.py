"""The one decision of where a plan's phases run."""

from collections.abc import Iterator
from enum import Enum, auto

from cleveragents.domain.errors import UsageError
from cleveragents.domain.plan import Plan
from cleveragents.services.ledger import Ledger, Transition
from cleveragents.services.scheduling.heartbeat import Heartbeat
from cleveragents.store import queue
from cleveragents.store.store import Store

TASK = queue.TASK


class Place(Enum):
    HERE = auto()  # In the thread of whoever moved the plan.
    SERVER = auto()  # In this process, which is a server, on one of its own threads.
    WORKERS = auto()  # On whichever worker takes it from Procrastinate's queue.
    OTHER_MACHINE = auto()  # On the machine that has its checkout.


class Scheduler:
    """A plan that runs in another process is queued in the transaction that makes it runnable.

    A server sets `is_serving` for as long as it runs plans.
    """

    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store, self._ledger = store, ledger
        self.heartbeat, self.is_serving = Heartbeat(store), False
        if store.queue:
            ledger.hooks.append(self._hand_out)

    def place(self, plan: Plan) -> Place:
        if not self._store.owners.can_run(plan.project):
            return Place.OTHER_MACHINE
        if self._store.queue and plan.project.is_remote:
            return Place.WORKERS
        return Place.SERVER if self.is_serving else Place.HERE

    def warning(self, plan: Plan) -> str | None:
        """Why the plan may stay queued."""
        place = self.place(plan)
        if place is Place.OTHER_MACHINE:
            return (
                f"The checkout of {plan.project.name} is on another machine. The plan goes on when "
                "a worker there takes it, or someone there runs `cleveragents resume`."
            )
        if place is Place.WORKERS and not self._store.heartbeats.workers_alive():
            return "No worker is alive, so plans stay queued. Start one with `cleveragents worker`."
        return None

    def worker_connection(self) -> tuple[str, list[str]]:
        """The database that a worker on this machine connects to, and the queues that it reads."""
        if not self._store.queue:
            raise UsageError(
                "Workers share a PostgreSQL database, and this installation is on SQLite.",
                hint="Set CLEVERAGENTS_DATABASE_URL. On one machine, plans need no worker.",
            )
        return self._store.queue.conninfo, [queue.ANYWHERE, self._store.owners.machine]

    def left_for_server(self, untouched_since: float, limit: int) -> Iterator[Plan]:
        """The plans that other processes have queued and not started, which a server would run."""
        machine = self._store.owners.machine
        for each in (machine,) if self._store.queue else (machine, None):
            yield from self._store.plans.runnable_on(each, untouched_since, limit)

    def replace_job(self, plan_id: str) -> bool:
        """Queue the plan again if it needs that. False while its old job may still be at work."""
        with self._ledger.open(plan_id) as transition:
            if self._store.queue and transition.plan.is_runnable:
                self._store.queue.add(transition.plan)
        return not transition.plan.state.owner

    def _hand_out(self, transition: Transition) -> None:
        before, plan = transition.before, transition.plan
        if not self._store.queue or self.place(plan) in (Place.HERE, Place.SERVER):
            return
        if plan.is_runnable and not (before and before.is_runnable):
            self._store.queue.add(plan)
        elif self._store.owners.is_mine(plan.state.owner):
            self.heartbeat.start()
