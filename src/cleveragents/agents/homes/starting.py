"""Readying one start of an ACP agent, and clearing up after it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from cleveragents.agents.homes import claude, codex, gemini, opencode
from cleveragents.agents.homes.home import Home
from cleveragents.agents.homes.launch import Launch
from cleveragents.agents.job import Job
from cleveragents.workspace import files

SYNC_SECONDS = 0.1
PREPARERS: dict[str | None, Callable[[Launch, Home], None]] = {
    "claude": claude.prepare,
    "codex": codex.prepare,
    "gemini": gemini.prepare,
    "opencode": opencode.prepare,
}


@contextmanager
def launched(job: Job) -> Iterator[Launch]:
    """What to start the job's agent with. The agent must end within this block."""
    launch = Launch.of(job)
    if not (job.home and (prepare := PREPARERS.get(job.agent.name))):
        yield launch
        return
    home = Home(job.home.resolve())
    with home.opened(partial(_report_unsaved, job, home)):
        # Commands may get a stand-in for HOME that outlasts them, and agents read settings there.
        files.remove(job.sandbox.layout.stand_ins)
        launch.mounts.append(home.files)
        prepare(launch, home)
        with _syncing_logins(launch, home):
            yield launch


@contextmanager
def _syncing_logins(launch: Launch, home: Home) -> Iterator[None]:
    """On a thread, since a renewal must not wait while a person thinks at a gate."""
    ended = threading.Event()

    def keep_syncing() -> None:
        while not ended.wait(SYNC_SECONDS):
            launch.blank(home.sync_logins())

    launch.blank(home.sync_logins())
    thread = threading.Thread(target=keep_syncing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _report_unsaved(job: Job, home: Home, error: OSError) -> None:
    job.supervisor.output(
        f"{job.agent.label} renewed your login, which could not be saved: {error}. It is kept in "
        f"{home.files}. Make your login file writable, then run `cleveragents gc`.\n"
    )
