"""The end of Execute: capturing what was done in the workspace, and checking it."""

from fnmatch import fnmatchcase
from posixpath import normpath

from msgspec.structs import replace

from cleveragents.domain.change import digest_of, is_within
from cleveragents.domain.errors import listed
from cleveragents.domain.holds import holds, matching, protected_by
from cleveragents.domain.moves import work
from cleveragents.domain.plan import Fault, Plan, Proposal
from cleveragents.domain.profile import Gate
from cleveragents.services.gatekeeper import Gatekeeper
from cleveragents.services.ledger import Transition
from cleveragents.services.running.checker import Checker
from cleveragents.services.running.lease import Lease
from cleveragents.services.running.workbench import Workbench
from cleveragents.store.store import Store
from cleveragents.workspace.files import outcome
from cleveragents.workspace.patch import summarize
from cleveragents.workspace.workspace import Capture, Workspace

MOST_LEFT_OUT = 200
REPORT_CHARS = 8_000
CACHES = ("__pycache__/", ".pytest_cache/", ".ruff_cache/", ".mypy_cache/")


class Execution:
    def __init__(self, store: Store, workbench: Workbench, gatekeeper: Gatekeeper) -> None:
        self._store, self._workbench, self._gatekeeper = store, workbench, gatekeeper

    def save(self, lease: Lease, workspace: Workspace) -> None:
        """Store the work so far, whole, so that it outlives the workspace.

        Until there is some, a change that was set aside stays in its place.
        """
        capture = workspace.capture(lease.plan.limits.max_change_mb)
        if capture.change or not (lease.plan.proposal and lease.plan.proposal.set_aside):
            self._store_work(lease, capture, report="")

    def finish(self, lease: Lease, workspace: Workspace, report: str, *, scored: bool) -> None:
        """Capture and check the change, and bring the plan to whichever gate follows."""
        change, left_out = capture = workspace.capture(lease.plan.limits.max_change_mb)
        self._store_work(lease, capture, report)
        if forbidden := matching(lease.plan.files, lease.plan.policy.forbidden_paths):
            fault = Fault(
                f"The change touches paths that this project forbids: {listed(forbidden)}.",
                "No profile can land it. Have the agent undo that part, or cancel the plan.",
            )
            lease.make(lambda plan: work.fail(plan, fault))
            return
        result, checked_tree, claim = outcome(change), None, lease.plan.workspace_claim
        if lease.plan.checks:
            if left_out:  # The checks must not pass on the strength of files that will not land.
                workspace.restore(result)
            checked_tree = workspace.fingerprint(result)
            # If the checks are cut short, start from the stored change and not from their litter.
            lease.note(workspace_claim=None)
        checks = Checker(self._workbench, lease, workspace).run(result)
        if not all(check.passed for check in checks):  # The agent may come back to this tree.
            workspace.restore(result)
        with lease.open() as transition:
            assert transition.plan.proposal
            proposal = replace(transition.plan.proposal, checked_tree=checked_tree)
            transition.note(checks=checks, proposal=proposal, workspace_claim=claim)
            self._conclude(transition, scored=scored or bool(change))

    def finish_untouched(self, lease: Lease) -> None:
        """End a phase that opened no workspace and has nothing to check."""
        with lease.open() as transition:
            transition.note(proposal=Proposal(digest_of([])))
            self._store.changes.delete(lease.plan.id, "proposed")
            self._conclude(transition, scored=False)

    def _store_work(self, lease: Lease, capture: Capture, report: str) -> None:
        plan = lease.plan
        files = summarize(capture.change)
        proposal = Proposal(
            digest_of(capture.change),
            files,
            report[-REPORT_CHARS:],
            tuple(path for path in capture.left_out if not path.endswith(CACHES))[:MOST_LEFT_OUT],
            _unplanned(plan, [file.path for file in files]),
            holds(capture.change, protected_by(plan.policy)),
        )
        with lease.open() as transition:
            self._store.changes.put(plan.id, "proposed", capture.change)
            transition.note(proposal=proposal)

    def _conclude(self, transition: Transition, *, scored: bool) -> None:
        plan = transition.plan
        if not plan.failed_checks:
            transition.make(work.complete_execute(plan))
            self._gatekeeper.arrive(transition, Gate.SELECT_TOOL, scored=scored)
        elif _can_repair(plan):
            transition.make(work.await_repair(plan))
            self._gatekeeper.arrive(transition, Gate.REPAIR)
        else:
            failed = listed(f"`{check.command}`" for check in plan.failed_checks)
            transition.make(
                work.fail(plan, Fault(f"The checks failed: {failed}. Nothing was applied."))
            )


def _can_repair(plan: Plan) -> bool:
    return not plan.agent.is_command and plan.repair_rounds < plan.limits.repair_rounds


def _unplanned(plan: Plan, paths: list[str]) -> tuple[str, ...]:
    """The paths that the strategy did not name. A strategy that names none rules none out."""
    named = [normpath(path) for path in plan.strategy.paths] if plan.strategy else []
    return tuple(
        path
        for path in (paths if named else ())
        if not any(is_within(path, name) or fnmatchcase(path, name) for name in named)
    )
