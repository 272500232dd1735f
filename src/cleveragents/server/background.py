"""Running this machine's queued plans, several at a time."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Self

from cleveragents.domain.errors import CleverAgentsError, StorageError
from cleveragents.domain.plan import Plan
from cleveragents.domain.state import Phase
from cleveragents.presentation.logs import log
from cleveragents.services.app import CleverAgents
from cleveragents.services.lease import Watcher
from cleveragents.services.ledger import Transition
from cleveragents.services.scheduling.scheduler import Place

POLL_SECONDS = 0.5
# A command in a terminal starts the plan that it queued well within this time, and so keeps it.
UNTOUCHED_SECONDS = 2
MOST_PER_POLL = 200
# A poll can wait a minute for a database that is away, and loses nothing by being cut short.
LAST_POLL_SECONDS = 5
# An agent that is slow to start again is kept this long for an answer.
HOLD_SECONDS = 300
MODEL_MODULES = (
    "cleveragents.agents.model.agent",
    "pydantic_ai.models.openai",
    "pydantic_ai.models.anthropic",
)


class BackgroundRunner(Watcher):
    """Runs plans inside its `with` block.

    On leaving it, agents stop at their next step and their plans stay queued. A command has no
    steps: it gets `grace_seconds` to end, after which its plan is errored and keeps its diff.
    """

    def __init__(self, app: CleverAgents, jobs: int, grace_seconds: float) -> None:
        self._app, self._jobs, self._grace_seconds = app, jobs, grace_seconds
        # Apply and Revert have threads of their own, so that they never wait behind long work.
        self._work, self._operations = ThreadPoolExecutor(jobs), ThreadPoolExecutor(jobs)
        self._taken: dict[str, ThreadPoolExecutor] = {}
        self._changed = threading.Condition()
        self._stopping, self._aborted = threading.Event(), threading.Event()
        self._poller = threading.Thread(target=self._poll, daemon=True)

    def __enter__(self) -> Self:
        _ = self._app.runner, self._app.housekeeping  # Built now, not while a person waits.
        self._app.scheduler.is_serving = True
        self._app.ledger.listeners.append(self._hear)
        self._poller.start()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            with self._changed:
                self._stopping.set()
                self._changed.notify_all()
                if not self._changed.wait_for(lambda: not self._taken, 0.5):
                    self._app.installation.notice(
                        f"Waiting up to {self._grace_seconds:g} s for running plans to stop. "
                        "Interrupt again to end them now."
                    )
                self._changed.wait_for(lambda: not self._taken, self._grace_seconds)
        finally:
            self._aborted.set()
            self._poller.join(LAST_POLL_SECONDS)
            self._work.shutdown()
            self._operations.shutdown()
            self._app.ledger.listeners.remove(self._hear)
            self._app.scheduler.is_serving = False

    def winding_down(self) -> bool:
        return self._stopping.is_set()

    def aborted(self) -> bool:
        return self._aborted.is_set()

    def question(self, plan: Plan) -> None:
        deadline = time.monotonic() + HOLD_SECONDS
        while plan.agent.abilities.is_slow_to_start and time.monotonic() < deadline:
            now = self._app.ledger.get(plan.id)
            with self._changed:
                crowded = list(self._taken.values()).count(self._work) > self._jobs
                if (
                    now.digest != plan.digest
                    or now.controls.paused
                    or crowded
                    or self.winding_down()
                ):
                    return
                self._changed.wait(POLL_SECONDS)

    def _hear(self, transition: Transition) -> None:
        self._offer(transition.plan)

    def _offer(self, plan: Plan) -> None:
        with self._changed:
            self._changed.notify_all()
            free = plan.is_runnable and plan.id not in self._taken and not self.winding_down()
            if free and self._app.scheduler.place(plan) is Place.SERVER:
                pool = self._operations if plan.phase is Phase.APPLY else self._work
                self._taken[plan.id] = pool
                pool.submit(self._run, plan.id)

    def _run(self, plan_id: str) -> None:
        with _logged(f"Plan {plan_id} could not be run."):
            try:
                self._app.run(plan_id, self)
            finally:
                with self._changed:
                    del self._taken[plan_id]
                    self._changed.notify_all()
            self._offer(self._app.ledger.get(plan_id))  # An answer may have come as the run ended.

    def _poll(self) -> None:
        in_touch = True
        while not self._stopping.wait(POLL_SECONDS):
            already_logged = () if in_touch else (StorageError,)
            in_touch = False
            with _logged("Cannot look for queued plans."), suppress(*already_logged):
                self._look()
                in_touch = True

    def _look(self) -> None:
        """Find what other processes have queued, and what dead ones have left."""
        self._app.recovery.sweep()
        before = time.time() - UNTOUCHED_SECONDS
        for plan in self._app.scheduler.left_for_server(before, MOST_PER_POLL):
            self._offer(plan)


@contextmanager
def _logged(failure: str) -> Iterator[None]:
    """One plan's trouble stops no other."""
    try:
        yield
    except CleverAgentsError as error:
        log.warning("%s %s", failure, error)
    except Exception:
        log.exception(failure)


def preload_model_agent() -> None:
    """Import the model libraries in the background, so that the first plan does not wait."""

    def load() -> None:
        for name in MODEL_MODULES:
            import_module(name)

    threading.Thread(target=load, daemon=True).start()
