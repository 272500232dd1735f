"""Taking jobs from Procrastinate, through any outage of the database."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager, NotificationCallback

from cleveragents.presentation.logs import log
from cleveragents.services.scheduling.scheduler import TASK
from cleveragents.worker.stalled import BEATS_BEFORE_STALLED, replace_stalled_jobs

RETRY_SECONDS = 1
# New jobs are announced. Asking as well finds those announced during a fetch or an outage.
POLL_SECONDS = 1
SPARE_THREADS = 4
# The pool doubles its pause between attempts to reconnect. Starting over keeps that pause short.
POOL: dict[str, Any] = {"min_size": 1, "max_size": 2, "timeout": 20, "reconnect_timeout": 15}


class _Jobs(JobManager):
    _wake: NotificationCallback | None = None

    async def listen_for_jobs(
        self, *, on_notification: NotificationCallback, queues: Iterable[str] | None = None
    ) -> None:
        """Listen again after a failure, at which Procrastinate would stop its worker."""
        self._wake = on_notification
        while True:
            try:
                await super().listen_for_jobs(on_notification=on_notification, queues=queues)
            except ConnectorException:
                await asyncio.sleep(RETRY_SECONDS)

    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        """A job that stayed unfinished would keep its lock for as long as this worker lived."""
        while True:
            try:
                if await self.list_jobs_async(id=job.id):  # It may have been replaced as stalled.
                    await super().finish_job(job, status, delete_job)
                break
            except ConnectorException:
                await asyncio.sleep(RETRY_SECONDS)
        if job.id and job.lock and self._wake:  # Nothing announces a job whose lock has come free.
            await self._wake(channel="", notification={"type": "job_inserted", "job_id": job.id})


async def take_jobs(
    conninfo: str,
    queues: list[str],
    concurrency: int,
    dead_after_seconds: float,
    run: Callable[[str, str], None],
    replace_job: Callable[[str], bool],
) -> None:
    """Call `run(plan_id, phase)` in a thread for each job. If cancelled, finish running ones."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(concurrency + SPARE_THREADS))
    # The pool reports each attempt to reconnect, and the worker already reports the outage.
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
    logging.getLogger("procrastinate.blueprints").setLevel(logging.ERROR)
    while True:
        queue = procrastinate.App(
            connector=procrastinate.PsycopgConnector(conninfo=conninfo, **POOL)
        )
        queue.job_manager = jobs = _Jobs(queue.connector)
        queue.task(name=TASK, retry=procrastinate.RetryStrategy(wait=RETRY_SECONDS))(run)
        watching = asyncio.create_task(replace_stalled_jobs(jobs, dead_after_seconds, replace_job))
        try:
            async with queue.open_async():
                await queue.run_worker_async(
                    queues=queues,
                    concurrency=concurrency,
                    fetch_job_polling_interval=POLL_SECONDS,
                    abort_job_polling_interval=3600,
                    update_heartbeat_interval=dead_after_seconds / BEATS_BEFORE_STALLED,
                    # Pruning a worker that is only late would make its next fetch fail.
                    stalled_worker_timeout=3600,
                    delete_jobs="always",
                    install_signal_handlers=False,
                )
        except (ConnectorException, psycopg.Error):  # Opening the pool raises the latter.
            log.warning("Lost the connection to the queue. Trying again.")
        finally:
            watching.cancel()
        if (task := asyncio.current_task()) and task.cancelling():
            return
        await asyncio.sleep(RETRY_SECONDS)
