"""Taking jobs from Procrastinate, through any outage of the database."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import procrastinate
import psycopg
from procrastinate.connector import Notify
from procrastinate.exceptions import ConnectorException

from cleveragents.services.team.logs import log
from cleveragents.store.queue import TASK

RETRY_SECONDS = 1
# New jobs are announced. Asking as well finds those announced during a fetch or an outage.
POLL_SECONDS = 1
SPARE_THREADS = 4
# The pool doubles its pause between attempts to reconnect. Starting over keeps that pause short.
POOL: dict[str, Any] = {"min_size": 1, "max_size": 2, "timeout": 20, "reconnect_timeout": 15}


class _Connector(procrastinate.PsycopgConnector):
    async def listen_notify(self, on_notification: Notify, channels: Iterable[str]) -> None:
        """Listen again after a failure, at which Procrastinate would stop its worker."""
        channels = list(channels)
        while True:
            try:
                await super().listen_notify(on_notification, channels)
            except ConnectorException:
                await asyncio.sleep(RETRY_SECONDS)


async def take_jobs(
    conninfo: str, queues: list[str], concurrency: int, run: Callable[[str, str], None]
) -> None:
    """Call `run(plan_id, phase)` in a thread for each job. If cancelled, finish those in hand."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(concurrency + SPARE_THREADS))
    # The pool reports each attempt to reconnect, and the patrol already reports the outage.
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
    logging.getLogger("procrastinate.blueprints").setLevel(logging.ERROR)
    while True:
        queue = procrastinate.App(connector=_Connector(conninfo=conninfo, **POOL))
        queue.task(name=TASK, retry=procrastinate.RetryStrategy(wait=RETRY_SECONDS))(run)
        try:
            async with queue.open_async():
                await queue.run_worker_async(
                    queues=queues,
                    concurrency=concurrency,
                    fetch_job_polling_interval=POLL_SECONDS,
                    abort_job_polling_interval=3600,
                    # Pruning a worker that is only late would make its next fetch fail.
                    stalled_worker_timeout=3600,
                    delete_jobs="always",
                    install_signal_handlers=False,
                )
        except (ConnectorException, psycopg.Error):  # Opening the pool raises the latter.
            log.warning("Lost the connection to the queue. Trying again.")
        if (task := asyncio.current_task()) and task.cancelling():
            return
        await asyncio.sleep(RETRY_SECONDS)
