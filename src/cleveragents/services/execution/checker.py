"""Running a plan's checks, so that they pass on the strength of its change and of nothing else."""

import time

from cleveragents.domain.change import path_text
from cleveragents.domain.errors import listed
from cleveragents.domain.event import EventKind
from cleveragents.domain.review_rules import MANIFESTS, matching
from cleveragents.domain.revision import Check
from cleveragents.services.execution.workbench import AGENT, CHECKS, SETUP, Workbench
from cleveragents.services.lease import Lease
from cleveragents.workspace import files
from cleveragents.workspace.workspace import Workspace

PASSED_OUTPUT_CHARS, FAILED_OUTPUT_CHARS = 1_000, 12_000


class Checker:
    def __init__(self, workbench: Workbench, lease: Lease, workspace: Workspace) -> None:
        self._workbench, self._lease, self._workspace = workbench, lease, workspace
        self._layers = [SETUP, CHECKS]

    def run(self, result: files.Versions) -> tuple[Check, ...]:
        """Each check starts from the files that would land, and what earlier ones built."""
        self._workspace.drop_emptied(result)
        checks = self._lease.plan.checks
        if checks and (problem := self._catch_up(result)):
            self._notice(problem.partition("\n")[0])
            return tuple(Check(each.command, each.folder, False, problem) for each in checks)
        return tuple(self._check(check, result) for check in checks)

    def _catch_up(self, result: files.Versions) -> str | None:
        """Bring what is installed and built into line with the change, or say why it cannot be."""
        plan, workspace = self._lease.plan, self._workspace
        if not (plan.request.policy.setup or workspace.snapshot.dependencies):
            return None
        files.remove(workspace.layers / CHECKS)
        manifests = matching(map(path_text, result), MANIFESTS)
        if setup := plan.request.policy.setup:
            altered = workspace.altered_since_setup()
            copied = workspace.copied_by_setup(result, SETUP)
            # It would run the agent's code this time, so it may bring no network of its own.
            is_safe = (
                not plan.request.policy.setup_network or plan.had_network or not plan.work.confined
            )
            if is_safe and (manifests or altered or copied):
                return self._set_up_again(setup, result)
            if copied:
                return (
                    f"The checks would test the copy of {listed(map(path_text, copied))} that "
                    "`setup` installed. Make that install editable, or give the plan the network."
                )
            if altered and not manifests:
                self._notice(
                    f"The checks see edits to {listed(map(path_text, altered))}, which `setup` "
                    "made and git ignores. They are no part of the change"
                )
        if manifests:
            self._layers.insert(1, AGENT)
            self._notice(
                f"The change edits {listed(manifests)}. The checks see your installed packages, "
                "with any that the agent installed in this workspace"
            )
        return None

    def _set_up_again(self, setup: str, result: files.Versions) -> str | None:
        self._workspace.drop_setup()
        self._layers = [CHECKS]
        network = self._lease.plan.request.policy.setup_network
        outcome = self._workbench.run(
            self._lease, self._workspace, self._layers, setup, network=network
        )
        self._workspace.undo_edits(result)
        if outcome.exit_code == 0:
            return None
        said = outcome.output[-FAILED_OUTPUT_CHARS:]
        return f"On this change, the setup command `{setup}` {outcome.ending}.\n{said}".strip()

    def _check(self, check: Check, result: files.Versions) -> Check:
        began = time.monotonic()
        outcome = self._workbench.run(
            self._lease, self._workspace, self._layers, check.command, check.folder
        )
        seconds = round(time.monotonic() - began, 2)
        passed = outcome.exit_code == 0
        verdict = "passed" if passed else f"failed: it {outcome.ending}"
        self._lease.log(EventKind.CHECKED, f"Check `{check.command}` {verdict} ({seconds:.1f}s)")
        if edited := self._workspace.undo_edits(result):
            self._notice(
                f"Check `{check.command}` rewrote {listed(map(path_text, edited))}. "
                "Its edits are no part of the change"
            )
        output = outcome.output + (f"\n[{outcome.ending}]" if outcome.timed_out else "")
        kept = PASSED_OUTPUT_CHARS if passed else FAILED_OUTPUT_CHARS
        return Check(check.command, check.folder, passed, output[-kept:], seconds)

    def _notice(self, message: str) -> None:
        self._lease.log(EventKind.NOTICE, message)
