"""Giving a plan a workspace and a sandbox, and running the project's commands there."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cleveragents.domain.errors import CleverAgentsError, ConflictError
from cleveragents.domain.moves import work
from cleveragents.domain.plan import Plan
from cleveragents.domain.state import Errored
from cleveragents.sandbox.layout import Access, Layout
from cleveragents.sandbox.process import Outcome
from cleveragents.sandbox.sandbox import Sandbox, inherited, sandbox_problem
from cleveragents.services.installation import Installation
from cleveragents.services.lease import Lease
from cleveragents.services.projects import ProjectService
from cleveragents.workspace import files
from cleveragents.workspace.merge import merge_into
from cleveragents.workspace.pool import Need, Pool
from cleveragents.workspace.workspace import Workspace

# Whose writes to dependency folders a command sees. Its own go in the last.
SETUP, AGENT, CHECKS = "setup", "agent", "checks"


class Workbench:
    def __init__(self, installation: Installation) -> None:
        self._installation, self._projects = installation, ProjectService(installation)
        self._store = installation.store
        self.pool = Pool(installation.folder / "workspaces", self._need)

    @contextmanager
    def fresh(self, plan: Plan, claim: str = "", *, at: str | None = None) -> Iterator[Workspace]:
        """A copy of the project's files as they are now, or of a remote's `at` a commit."""
        with self.pool.take(self._projects.checkout(plan.project), claim) as workspace:
            with self._projects.current(plan.project, at):
                workspace.refresh(self._installation.folder)
            yield workspace

    @contextmanager
    def for_execute(self, lease: Lease) -> Iterator[Workspace]:
        """The workspace that the plan left, or else a fresh one with its work so far laid in."""
        plan = lease.plan
        checkout = self._projects.checkout(plan.project)
        with self.pool.claimed(checkout, plan.work.workspace_claim) as workspace:
            # A new name for each use, so that a copy left on another machine is never resumed.
            claim = f"{plan.id}:{os.urandom(4).hex()}"
            if workspace:
                self.pool.rename_claim(workspace, claim)
                lease.make(work.claim_workspace, claim)
                yield workspace
                return
        with self.fresh(plan, claim) as workspace:
            self.set_up(lease, workspace)
            self._carry_work(plan, workspace)
            lease.make(work.claim_workspace, claim)
            yield workspace

    def sandbox(
        self, lease: Lease, workspace: Workspace, layers: Sequence[str], *, writable: bool = True
    ) -> Sandbox:
        """The plan's sandbox. The plan records it if there is none."""
        plan, snapshot = lease.plan, workspace.snapshot
        switched_off = "off" in (self._installation.core().sandbox, plan.request.policy.sandbox)
        problem = "the sandbox is switched off" if switched_off else sandbox_problem()
        if plan.work.confined is not (problem is None):
            lease.make(work.record_sandbox, problem)
        layout = Layout(
            tree=workspace.tree,
            checkout=workspace.checkout.root,
            scratch=workspace.scratch,
            folder=plan.request.folder,
            dependencies=tuple(map(os.fsdecode, snapshot.dependencies)),
            layers=tuple(workspace.layers / name for name in layers),
            borrowed=tuple((Path(real), Path(seen)) for real, seen in snapshot.borrowed),
            hidden=(self._installation.folder, self._installation.config_path.parent),
            mounts=tuple(
                Path(mount).expanduser().resolve() for mount in plan.request.policy.mounts
            ),
        )
        env = inherited(plan.request.policy.env) | plan.request.arguments
        return Sandbox(layout, confined=problem is None, writable=writable, env=env)

    def set_up(self, lease: Lease, workspace: Workspace) -> None:
        policy = lease.plan.request.policy
        if not policy.setup:
            return
        outcome = self.run(lease, workspace, [SETUP], policy.setup, network=policy.setup_network)
        if outcome.exit_code != 0:
            raise CleverAgentsError(
                f"The setup command `{policy.setup}` {outcome.ending}.\n"
                f"{outcome.output[-2000:]}".strip(),
                hint=None
                if policy.setup_network
                else "If it downloads, set `setup_network: true`.",
            )
        workspace.adopt_setup()

    def run(
        self,
        lease: Lease,
        workspace: Workspace,
        layers: Sequence[str],
        command: str,
        folder: str = ".",
        *,
        network: bool = False,
    ) -> Outcome:
        lease.output(f"$ {command}\n")
        outcome = (
            self.sandbox(lease, workspace, layers)
            .starting_in(folder)
            .run(
                command,
                timeout_seconds=lease.plan.controls.limits.timeout_seconds,
                access=Access(network=network or lease.plan.request.policy.network),
                on_output=lease.output,
                should_stop=lease.should_stop,
            )
        )
        lease.raise_if_stopped()
        return outcome

    def _carry_work(self, plan: Plan, workspace: Workspace) -> None:
        if not (plan.revision and plan.revision.is_work):
            return
        stored = self._store.changes.get(plan.id, "proposed")
        try:
            merged = merge_into(os.fsencode(workspace.tree), stored)
        except ConflictError as error:
            error.hint = "Retry the plan from a fresh start, to redo the work on them."
            error.terminal_hint = f"Run `cleveragents retry {plan.id} --fresh` to redo the work."
            raise
        workspace.put(files.outcome(merged))

    def _need(self, claim: str) -> Need:
        plan = self._store.plans.get(claim.partition(":")[0])
        if plan is None or plan.is_terminal or plan.work.workspace_claim != claim:
            return Need.NONE
        if isinstance(plan.state, Errored):
            return Need.ONLY_COPY if plan.state.fault.keeps_work else Need.NONE
        return Need.ONLY_COPY if plan.state.owner else Need.CONVENIENT
