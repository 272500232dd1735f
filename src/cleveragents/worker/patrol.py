"""Every worker's watch over the others: plans and jobs that were left behind go back to work."""

from cleveragents.services.app import CleverAgents
from cleveragents.store.queue import Queue


class Patrol:
    def __init__(self, app: CleverAgents, queue: Queue) -> None:
        self._app, self._store, self._queue = app, app.store, queue
        self._idle_last_time: set[tuple[int, str]] = set()

    def walk(self) -> None:
        self._app.recovery.sweep()
        for plan_id, owner in self._store.heartbeats.abandoned(self._store.owners.process):
            if (plan := self._app.ledger.get(plan_id)).owner == owner:
                self._app.recovery.recover(plan)
        self._replace_idle_jobs()

    def _replace_idle_jobs(self) -> None:
        """A job that stays idle from one walk to the next has lost its worker, and holds a lock.

        It is replaced and not retried, since Procrastinate would let a late worker end it.
        """
        idle = self._queue.idle_jobs()
        for job_id, plan_id in idle & self._idle_last_time:
            with self._app.ledger.open(plan_id) as transition:
                if self._queue.drop(job_id) and transition.plan.is_runnable:
                    self._queue.add(transition.plan)
        self._idle_last_time = idle
