"""Putting back to work the jobs of workers whose heartbeat Procrastinate no longer hears."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from procrastinate.exceptions import ProcrastinateException
from procrastinate.jobs import Status
from procrastinate.manager import JobManager

from cleveragents.domain.errors import CleverAgentsError

BEATS_BEFORE_STALLED = 6


async def replace_stalled_jobs(
    jobs: JobManager, dead_after_seconds: float, replace_job: Callable[[str], bool]
) -> None:
    """A stalled job is replaced and not retried, since its late worker could end the retry.

    The new job is added before the old one goes, because a duplicate does no harm and a gap does.
    """
    while True:
        await asyncio.sleep(dead_after_seconds / BEATS_BEFORE_STALLED)
        with suppress(ProcrastinateException, CleverAgentsError):  # The next round tries again.
            for job in await jobs.get_stalled_jobs(seconds_since_heartbeat=dead_after_seconds):
                if job.id and await asyncio.to_thread(replace_job, str(job.task_kwargs["plan_id"])):
                    await jobs.finish_job_by_id_async(job.id, Status.FAILED, delete_job=True)
