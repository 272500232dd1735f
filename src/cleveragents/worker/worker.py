"""A worker: runs the phases that the queue hands it, until it is asked to stop."""

import asyncio
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

from cleveragents.domain.errors import CleverAgentsError, DisconnectedError
from cleveragents.notifications.notifier import Notifier
from cleveragents.presentation.logs import log
from cleveragents.services.app import CleverAgents
from cleveragents.services.lease import Watcher
from cleveragents.services.ledger import LostPlanError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
SWEEPS_BEFORE_DEAD = 6
TIDY_SECONDS = 600


class Worker(Watcher):
    def __init__(self, app: CleverAgents, concurrency: int, dead_after_seconds: float) -> None:
        self._app = app
        self._conninfo, self._queues = app.scheduler.worker_connection()
        self._concurrency, self._dead_after_seconds = concurrency, dead_after_seconds
        self._draining = threading.Event()

    def work(self) -> None:
        """Return once a signal has asked for it, and the running phases have ended."""
        app = self._app
        notifier = Notifier(app.installation)
        app.scheduler.heartbeat.start(self._dead_after_seconds, is_worker=True)
        chores = [
            self._every(self._dead_after_seconds / SWEEPS_BEFORE_DEAD, self._sweep),
            self._every(TIDY_SECONDS, app.housekeeping.tidy),
        ]
        with notifier:
            asyncio.run(self._take_jobs())
        for chore in chores:
            chore.join()
        log.info("Stopped.")

    def winding_down(self) -> bool:
        return self._draining.is_set()

    async def _take_jobs(self) -> None:
        from cleveragents.worker.jobs import take_jobs

        loop, replace_job = asyncio.get_running_loop(), self._app.scheduler.replace_job
        settings = (self._conninfo, self._queues, self._concurrency, self._dead_after_seconds)
        taking = loop.create_task(take_jobs(*settings, self._run_phase, replace_job))
        for each in STOP_SIGNALS:
            if signal.getsignal(each) != signal.SIG_IGN:
                loop.add_signal_handler(each, self._drain, taking)
        database = self._app.installation.database_description
        log.info(f"Working on {database}, {self._concurrency} at a time.")
        with suppress(asyncio.CancelledError):
            await taking

    def _sweep(self) -> None:
        self._app.recovery.sweep()
        self._app.recovery.sweep_other_machines()

    def _drain(self, taking: asyncio.Task[None]) -> None:
        log.info("Finishing the running phases. A second signal leaves them to other workers.")
        for each in (signal.SIGTERM, signal.SIGINT):
            signal.signal(each, signal.SIG_DFL)
        self._draining.set()
        taking.cancel()

    def _run_phase(self, plan_id: str, phase: str) -> None:
        """A job may be late or a duplicate, so the plan decides. One that raises is tried again."""
        plan = self._app.ledger.get(plan_id)
        if plan.is_runnable and plan.phase == phase:
            with suppress(LostPlanError):
                self._app.runner.run_phase(plan, self)

    def _every(self, seconds: float, chore: Callable[[], None]) -> threading.Thread:
        def repeat() -> None:
            while not self._draining.wait(seconds):
                try:
                    chore()
                except (CleverAgentsError, OSError) as error:
                    log.warning(error.message if isinstance(error, DisconnectedError) else error)
                except Exception:
                    log.exception("A chore failed, and will be tried again.")

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        return thread
