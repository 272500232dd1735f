"""Giving a plan workspaces from the pool, with their packages and builds."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from cleveragents.domain.errors import ConflictError
from cleveragents.domain.moves import work
from cleveragents.domain.plan import Plan
from cleveragents.domain.state import Errored
from cleveragents.services.execution.preparation import Preparation
from cleveragents.services.execution.project_commands import Audience, ProjectCommands
from cleveragents.services.installation import Installation
from cleveragents.services.lease import Lease
from cleveragents.services.projects import ProjectService
from cleveragents.workspace import files
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.merge import merge_into
from cleveragents.workspace.pool import MOST_IDLE, Need, Pool
from cleveragents.workspace.prepared import MOST_KEPT, PreparedStore
from cleveragents.workspace.workspace import Workspace


class Workbench:
    def __init__(self, installation: Installation) -> None:
        self._installation, self._projects = installation, ProjectService(installation)
        self._store = installation.store
        self.pool = Pool(installation.folder / "workspaces", self._need)
        self.agent_homes = installation.folder / "agent-homes"
        self._prepared = PreparedStore(installation.folder / "prepared")

    @contextmanager
    def fresh(
        self,
        plan: Plan,
        claim: str = "",
        *,
        at: str | None = None,
        checkout: Checkout | None = None,
    ) -> Iterator[Workspace]:
        """A copy of the project's files as they are now, or of a remote's `at` a commit.

        Pass the `checkout` if you hold its lock.
        """
        with self.pool.take(checkout or self._projects.checkout(plan.project), claim) as workspace:
            with self._projects.current(plan.project, at):
                workspace.refresh(self._installation.folder)
            yield workspace

    def fresh_like(self, other: Workspace, plan: Plan) -> AbstractContextManager[Workspace]:
        return self.fresh(plan, at=other.snapshot.head, checkout=other.checkout)

    @contextmanager
    def for_execute(self, lease: Lease, *, in_tree: bool = False) -> Iterator[Workspace]:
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
            self.set_up(lease, workspace, in_tree=in_tree)
            self._carry_work(plan, workspace)
            lease.make(work.claim_workspace, claim)
            yield workspace

    def commands(self, audience: Audience) -> ProjectCommands:
        return ProjectCommands(self._installation, audience)

    def preparation(self, commands: ProjectCommands, workspace: Workspace) -> Preparation:
        return Preparation(self._prepared, commands, workspace)

    def record_sandbox(self, lease: Lease) -> None:
        """Call this before anything runs. The plan says so if it has no sandbox."""
        problem = self.commands(lease).choice.problem
        if lease.plan.work.confined is not (problem is None):
            lease.make(work.record_sandbox, problem)

    def set_up(self, lease: Lease, workspace: Workspace, *, in_tree: bool = False) -> None:
        """Give an agent's fresh workspace the same warm start that the checks will have."""
        self.record_sandbox(lease)
        preparation = Preparation(self._prepared, self.commands(lease), workspace, in_tree=in_tree)
        preparation.prepare_base()
        preparation.lay_in(preparation.builds())
        workspace.save()

    def never_rebuilt(self, plan: Plan, build: bytes) -> Path:
        """A file that exists if the plan's checks were seen not to build that folder."""
        about = (plan.project.key, [check.command for check in plan.checks], build)
        name = hashlib.sha256(ascii(about).encode()).hexdigest()[:32]
        return self._installation.folder / "never-rebuilt" / name

    def trim(self, *, everything: bool = False) -> int:
        """Delete idle workspaces, what `setup` made for them, and idle homes. Count the first."""
        removed = self.pool.trim(0 if everything else MOST_IDLE)
        self._prepared.trim(
            self._installation.folder / "workspaces", 0 if everything else MOST_KEPT
        )
        if self.agent_homes.exists():
            from cleveragents.agents.homes.home import tidy_homes

            tidy_homes(self.agent_homes, lambda plan_id: not everything and self._goes_on(plan_id))
        if everything:
            files.remove(self._installation.folder / "never-rebuilt")
        return removed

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

    def _goes_on(self, plan_id: str) -> bool:
        plan = self._store.plans.get(plan_id)
        return plan is not None and not plan.is_terminal

    def _need(self, claim: str) -> Need:
        plan = self._store.plans.get(claim.partition(":")[0])
        if plan is None or plan.is_terminal or plan.work.workspace_claim != claim:
            return Need.NONE
        if isinstance(plan.state, Errored):
            return Need.ONLY_COPY if plan.state.fault.keeps_work else Need.NONE
        return Need.ONLY_COPY if plan.state.owner else Need.CONVENIENT
