"""The end of Execute: capturing what was done in the workspace, and checking it."""

from fnmatch import fnmatchcase
from posixpath import normpath

from cleveragents.domain.change import digest_of, is_within, path_text
from cleveragents.domain.discards import discarded, overwrites
from cleveragents.domain.errors import listed
from cleveragents.domain.event import AGENT, EventKind
from cleveragents.domain.fault import Cause, Fault
from cleveragents.domain.formatting import counted
from cleveragents.domain.moves import work
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import Gate
from cleveragents.domain.review_rules import (
    matching,
    protected_by,
    reasons_to_always_ask,
    reasons_to_ask,
)
from cleveragents.domain.revision import Revision
from cleveragents.services import project_files
from cleveragents.services.execution.checker import Checker
from cleveragents.services.execution.workbench import Workbench
from cleveragents.services.gatekeeper import Gatekeeper
from cleveragents.services.lease import Lease
from cleveragents.services.ledger import Transition
from cleveragents.store.store import Store
from cleveragents.workspace.files import outcome
from cleveragents.workspace.patch import summarize
from cleveragents.workspace.uncommitted import uncommitted_in
from cleveragents.workspace.workspace import Capture, Workspace

MOST_LEFT_OUT = 200
REPORT_CHARS = 8_000
ALREADY_FAILING = " (which fails without the change too)"
CACHES = ("__pycache__/", ".pytest_cache/", ".ruff_cache/", ".mypy_cache/", ".benchmarks/")


class Completion:
    def __init__(self, store: Store, workbench: Workbench, gatekeeper: Gatekeeper) -> None:
        self._store, self._workbench, self._gatekeeper = store, workbench, gatekeeper

    def save(self, lease: Lease, workspace: Workspace) -> None:
        """Store the work so far, whole, so that it outlives the workspace.

        Until there is some, a change that was set aside stays the one to read.
        """
        capture = workspace.capture(lease.plan.controls.limits.max_change_mb)
        latest = lease.plan.revision
        if capture.change or not (latest and latest.status == "set_aside"):
            self._store_work(lease, workspace, capture, report="")

    def checker(self, lease: Lease, workspace: Workspace) -> Checker:
        return Checker(self._store, self._workbench, lease, workspace)

    def wants_evidence(self, plan: Plan) -> bool:
        """Whether the change may come before a person."""
        must_ask = plan.revision and plan.revision.reasons_to_always_ask
        threshold = self._gatekeeper.profile_in_force(plan).threshold(Gate.SELECT_TOOL)
        return bool(plan.checks and (threshold > 0 or must_ask))

    def finish(
        self, lease: Lease, workspace: Workspace, checker: Checker, report: str, *, scored: bool
    ) -> None:
        """Capture and check the change, and bring the plan to whichever gate follows."""
        capture = workspace.capture(lease.plan.controls.limits.max_change_mb)
        self._store_work(lease, workspace, capture, report)
        if forbidden := matching(lease.plan.files, lease.plan.request.policy.forbidden_paths):
            fault = Fault(
                f"The change touches paths that this project forbids: {listed(forbidden)}.",
                "No profile can land it. Have the agent undo that part, or cancel the plan.",
            )
            lease.make(work.fail, fault)
            return
        run = checker.run("execute", outcome(capture.change), {}) if lease.plan.checks else None
        evidence = None
        if run and not run.failed and self.wants_evidence(lease.plan):
            run, evidence = checker.with_evidence(run, capture.change)
        with lease.open() as transition:
            transition.make(work.finish_revision, run, tuple(checker.comparisons), evidence)
            self._go_to_gate(transition, scored=scored or bool(capture.change))

    def finish_untouched(self, lease: Lease) -> None:
        """End a phase that opened no workspace and has nothing to check."""
        with lease.open() as transition:
            transition.make(work.add_revision, Revision(AGENT, digest_of([])))
            transition.make(work.finish_revision, None)
            self._go_to_gate(transition, scored=False)

    def _store_work(
        self, lease: Lease, workspace: Workspace, capture: Capture, report: str
    ) -> None:
        plan, change = lease.plan, capture.change
        files = summarize(change)
        snapshot = workspace.snapshot
        uncommitted = uncommitted_in(workspace.checkout, snapshot.nested, change, snapshot.head)
        discards = tuple(map(path_text, discarded(change, uncommitted)))
        left_out = tuple(path for path in capture.left_out if not path.endswith(CACHES))
        revision = Revision(
            AGENT,
            digest_of(change),
            files,
            report[-REPORT_CHARS:],
            left_out=left_out[:MOST_LEFT_OUT],
            unplanned=_unplanned(plan, [file.path for file in files]),
            reasons_to_ask=reasons_to_ask(change, protected_by(plan.request.policy)),
            reasons_to_always_ask=reasons_to_always_ask(
                change,
                discards=discards,
                exposed=capture.exposed,
                rule_paths=project_files.link_targets(workspace.checkout.root),
            ),
            discards=discards,
            overwrites_uncommitted=overwrites(uncommitted),
        )
        with lease.open() as transition:
            earlier = len(transition.plan.revisions)
            transition.make(work.add_revision, revision)
            if len(transition.plan.revisions) > earlier > 0:
                self._store.changes.keep_proposed_as_earlier(plan.id, earlier)
            self._store.changes.put(plan.id, "proposed", change)

    def _go_to_gate(self, transition: Transition, *, scored: bool) -> None:
        plan = transition.plan
        rounds_left = plan.controls.limits.repair_rounds - plan.work.repair_rounds
        # No edit of the agent's opens the sandbox to a check that it has always stopped.
        is_beyond_repair = all(c.advice and c.passed_before is False for c in plan.failed_checks)
        if not plan.failed_checks:
            transition.make(work.complete_execute)
            self._gatekeeper.arrive(transition, Gate.SELECT_TOOL, scored=scored)
        elif plan.agent.abilities.resumes and rounds_left > 0 and not is_beyond_repair:
            message = f"The checks failed, with {counted(rounds_left, 'repair round')} left"
            transition.make(work.log, EventKind.NOTICE, message)
            self._gatekeeper.arrive(transition, Gate.REPAIR)
        else:
            failed = listed(
                f"`{check.command}`{ALREADY_FAILING if check.passed_before is False else ''}"
                for check in plan.failed_checks
            )
            message = f"The checks failed: {failed}. Nothing was applied."
            transition.make(work.fail, Fault(message, cause=Cause.CHECKS))


def _unplanned(plan: Plan, paths: list[str]) -> tuple[str, ...]:
    """The paths that the strategy did not name. A strategy that names none rules none out."""
    named = [normpath(path) for path in plan.strategy.paths] if plan.strategy else []
    return tuple(
        path
        for path in (paths if named else ())
        if not any(is_within(path, name) or fnmatchcase(path, name) for name in named)
    )
