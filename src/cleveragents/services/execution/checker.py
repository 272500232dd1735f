"""A plan's checks, never run twice on the same tree, and the evidence from other trees."""

import hashlib
import threading
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cached_property

from msgspec.structs import replace

from cleveragents.domain import evidence
from cleveragents.domain.change import Change
from cleveragents.domain.errors import CleverAgentsError
from cleveragents.domain.event import EventKind
from cleveragents.domain.network import parse_endpoint
from cleveragents.domain.revision import CheckRun, Evidence, Purpose
from cleveragents.services.execution.clean_room import CleanRoom, Result
from cleveragents.services.execution.project_commands import Audience, Unheard
from cleveragents.services.execution.workbench import Workbench
from cleveragents.services.lease import POLL_SECONDS, Lease
from cleveragents.store.store import Store
from cleveragents.workspace.files import Versions, outcome
from cleveragents.workspace.workspace import Workspace

COMPARISONS = {
    "before": "without the change",
    "old_tests": "with the tests as they were",
    "tests_alone": "with only the change's test files",
}


class Checker:
    """Every tree is the snapshot of `base` with some versions laid over it."""

    def __init__(self, store: Store, workbench: Workbench, lease: Lease, base: Workspace) -> None:
        self._store, self._workbench, self._lease, self._base = store, workbench, lease, base
        self._seconds_left = lease.plan.controls.limits.evidence_seconds
        self._early: Future[list[Result]] | None = None
        self._runs: list[CheckRun] = []
        self.comparisons: list[CheckRun] = []

    def known(self, versions: Versions) -> CheckRun | None:
        """The plan's latest run on that very tree, in this environment."""
        revisions, tree = self._lease.plan.revisions, self._tree_id(versions)
        stored = (run for each in revisions for run in (*each.comparisons, *each.runs))
        return next((run for run in reversed([*stored, *self._runs]) if run.tree == tree), None)

    def run(self, purpose: Purpose, versions: Versions, without_change: Versions) -> CheckRun:
        """The verdict on a tree. If it fails, also find whether it would have without the change.

        A person who applies again may have mended something that we cannot see, so there a failure
        is tried afresh.
        """
        self._await_early_run()
        if (run := self.known(versions)) and not (run.failed and purpose == "apply"):
            message = "The checks have already run on these very files"
            self._lease.log(EventKind.NOTICE, message + (", and failed" if run.failed else ""))
            run = replace(run, purpose=purpose)
        else:
            self._workbench.record_sandbox(self._lease)
            run = self._record(purpose, versions, self._in_clean_room(self._lease, versions))
        if run.failed:
            run = evidence.with_before(run, self._compare("before", without_change))
        return run

    def with_evidence(self, run: CheckRun, change: Change) -> tuple[CheckRun, Evidence]:
        """For a change that has passed its checks."""
        if not (self._seconds_left > 0 and change):
            return run, Evidence()
        run = evidence.with_before(run, self._compare("before", {}))
        tests, rest = evidence.split(change)
        old_pass: bool | None = True
        if evidence.alters_tests(tests):
            old = self._compare("old_tests", outcome(rest))
            old_pass = evidence.old_tests_pass(old, tests) if old else None
        has_new_tests = rest and any(file.after for file in tests)
        alone = self._compare("tests_alone", outcome(tests)) if has_new_tests else None
        new_fail = evidence.new_tests_fail(run.checks, alone, tests) if alone else None
        return run, Evidence(new_fail, old_pass)

    @contextmanager
    def comparing_early(self) -> Iterator[None]:
        """Run the checks without the change while the block runs, if nothing can tell.

        That takes a sandbox in which they share no file or port with the agent.
        """
        plan, ended = self._lease.plan, threading.Event()
        backend, policy = self._workbench.commands(self._lease).choice.backend, plan.request.policy
        shares_a_port = any(parse_endpoint(each).is_local for each in policy.endpoints)
        is_apart = backend and backend.has_namespaces and not (policy.network or shares_a_port)
        if not (is_apart and self._seconds_left > 0) or self.known({}):
            yield
            return
        deadline = time.monotonic() + self._seconds_left
        audience = Unheard(plan, lambda: ended.is_set() or time.monotonic() > deadline)
        with ThreadPoolExecutor(1) as pool:
            self._early = pool.submit(self._in_clean_room, audience, {})
            try:
                yield
            finally:
                ended.set()

    def _await_early_run(self) -> None:
        """The change's own checks never compete with it for the machine."""
        if early := self._early:
            self._early = None
            with self._spending():
                while not wait([early], POLL_SECONDS).done:
                    self._lease.raise_if_stopped()
            try:
                self.comparisons.append(self._record("before", {}, early.result()))
            except (CleverAgentsError, OSError):
                self._seconds_left = 0

    def _compare(self, purpose: Purpose, versions: Versions) -> CheckRun | None:
        """None if there is no time left for it, or if it cannot be run."""
        if (run := self.known(versions)) or self._seconds_left <= 0:
            return run
        self._lease.log(EventKind.NOTICE, f"For comparison, the checks run {COMPARISONS[purpose]}")
        deadline, results = time.monotonic() + self._seconds_left, None
        audience = Unheard(
            self._lease.plan, lambda: self._lease.should_stop() or time.monotonic() > deadline
        )
        with self._spending(), suppress(CleverAgentsError, OSError):
            results = self._in_clean_room(audience, versions)
        self._lease.raise_if_stopped()
        if results is None:
            why = (
                "ran out of `limits.evidence_seconds`"
                if self._seconds_left <= 0
                else "could not be set up"
            )
            self._lease.log(EventKind.NOTICE, f"The comparison {why}, so its result is unknown")
            return None
        self.comparisons.append(run := self._record(purpose, versions, results))
        return run

    @contextmanager
    def _spending(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._seconds_left -= time.monotonic() - began

    def _in_clean_room(self, audience: Audience, versions: Versions) -> list[Result]:
        commands = self._workbench.commands(audience)
        return CleanRoom(self._workbench, commands, self._base).run(versions)

    def _record(self, purpose: Purpose, versions: Versions, results: list[Result]) -> CheckRun:
        checks = []
        for check, whole in results:
            if whole != check.output and purpose in ("execute", "apply", "before"):
                text = whole.encode(errors="replace")
                check = replace(check, output_id=hashlib.sha256(text).hexdigest()[:16])
                name = f"check {check.output_id}"
                self._store.attachments.put(self._lease.plan.id, name, zlib.compress(text, 1))
            checks.append(check)
        self._runs.append(run := CheckRun(purpose, self._tree_id(versions), tuple(checks)))
        return run

    def _tree_id(self, versions: Versions) -> str:
        tree = self._base.fingerprint(versions)
        return hashlib.sha256(f"{tree}{self._environment}".encode()).hexdigest()

    @cached_property
    def _environment(self) -> str:
        """As it was before any check ran, in case the person installs something meanwhile."""
        work = self._lease.plan.work
        return self._workbench.commands(self._lease).key(
            self._base, work.retried_at, work.used_network
        )
