"""The runner: takes a plan through its phases, up to the next closed gate."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from cleveragents.agents.command import run_command
from cleveragents.agents.job import Job
from cleveragents.agents.registry import load_agent
from cleveragents.domain.agent import Strategy
from cleveragents.domain.change import path_text
from cleveragents.domain.errors import CleverAgentsError, DisconnectedError, PlanError
from cleveragents.domain.moves import work
from cleveragents.domain.plan import Phase, Plan
from cleveragents.domain.profile import Gate
from cleveragents.services.gatekeeper import Gatekeeper
from cleveragents.services.landing.lander import Lander
from cleveragents.services.ledger import Ledger, LostPlanError
from cleveragents.services.running.execution import Execution
from cleveragents.services.running.lease import Lease, Leases, Watcher, fault_of
from cleveragents.services.running.supervisor import PlanSupervisor
from cleveragents.services.running.workbench import AGENT, SETUP, Workbench
from cleveragents.store.store import Store
from cleveragents.workspace import files
from cleveragents.workspace.workspace import Workspace

SPARE_BYTES = 16 << 20


class Runner:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        gatekeeper: Gatekeeper,
        workbench: Workbench,
        lander: Lander,
    ) -> None:
        self._store, self._ledger, self._gatekeeper = store, ledger, gatekeeper
        self._workbench, self._lander = workbench, lander
        self._leases = Leases(store, ledger)
        self._execution = Execution(store, workbench, gatekeeper)

    def run(self, plan_id: str, watcher: Watcher) -> Plan:
        """Run phases while there are any to run. A failure is recorded in the plan, not raised."""
        plan = self._ledger.get(plan_id)
        is_here = self._store.owners.can_run(plan.project)
        while is_here and plan.is_runnable and not watcher.winding_down():
            plan = self.run_phase(plan, watcher)
        return plan

    def run_phase(self, plan: Plan, watcher: Watcher) -> Plan:
        """Run the phase that a plan is queued for, unless another runner gets there first."""
        try:
            started = self.start(plan.id, plan.phase)
        except PlanError:
            return self._ledger.get(plan.id)
        if started.phase is Phase.APPLY:
            return self._lander.apply(started, watcher, raising=False)
        phase = self._strategize if started.phase is Phase.STRATEGIZE else self._execute
        return self._attempt(started, watcher, phase)

    def start(self, plan_id: str, phase: Phase) -> Plan:
        return self._leases.start(plan_id, lambda plan, owner: work.start(plan, phase, owner))

    def complete_strategize(self, plan: Plan, strategy: Strategy) -> Plan:
        """End the phase for a caller who did its work."""
        return self._attempt(
            plan, Watcher(), partial(self._propose, strategy=strategy, scored=False)
        )

    def complete_execute(self, plan: Plan, report: str) -> Plan:
        """End the phase for a caller who did its work."""

        def finish(lease: Lease) -> None:
            if not (plan.workspace_claim or plan.checks or plan.files):
                self._execution.finish_untouched(lease)
                return
            with self._workbench.for_execute(lease) as workspace:
                self._execution.finish(lease, workspace, report, scored=False)

        return self._attempt(plan, Watcher(), finish)

    def open_workspace(self, plan: Plan) -> Workspace:
        """The workspace of a plan whose caller does its work. The plan's claim keeps it theirs."""
        lease = Lease(self._store, self._ledger, plan, Watcher())
        with self._workbench.for_execute(lease) as workspace:
            return workspace

    def _attempt(self, plan: Plan, watcher: Watcher, phase: Callable[[Lease], None]) -> Plan:
        with self._leases.hold(plan, watcher) as lease, suppress(LostPlanError):
            try:
                phase(lease)
            except DisconnectedError:  # What was saved is unknown, so recovery reads it afresh.
                raise
            except BaseException as error:
                fault = fault_of(error, keeps_work=not plan.agent.is_command)
                lease.make(lambda plan: work.fail(plan, fault))
                if not isinstance(error, CleverAgentsError | OSError):
                    raise
        return self._ledger.get(plan.id)

    def _strategize(self, lease: Lease) -> None:
        strategy: Strategy | None
        if command := lease.plan.agent.command:
            strategy = Strategy(command)
        else:
            agent = load_agent(lease.plan.agent)
            with self._workbench.fresh(lease.plan) as workspace:
                self._workbench.set_up(lease, workspace)
                with self._job(lease, workspace, writable=False) as job:
                    strategy = agent.strategize(job)
        if strategy:
            self._propose(lease, strategy, scored=True)
        else:
            lease.make(work.suspend)

    def _propose(self, lease: Lease, strategy: Strategy, *, scored: bool) -> None:
        with lease.open() as transition:
            transition.make(work.complete_strategize(transition.plan, strategy))
            self._gatekeeper.arrive(transition, Gate.CREATE_TOOL, scored=scored)

    def _execute(self, lease: Lease) -> None:
        spec = lease.plan.agent
        execute = run_command if spec.is_command else load_agent(spec).execute
        with self._workbench.for_execute(lease) as workspace, _freed_if_full(lease.plan, workspace):
            try:
                with self._job(lease, workspace, writable=True) as job:
                    report = execute(job)
            except CleverAgentsError:
                self._keep_what_was_done(lease, workspace)
                raise
            if report is None:
                self._execution.save(lease, workspace)
                lease.make(work.suspend)
            else:
                self._execution.finish(lease, workspace, report, scored=True)

    def _keep_what_was_done(self, lease: Lease, workspace: Workspace) -> None:
        """After a failure, store the diff and free the workspace, or else go on holding it."""
        with suppress(CleverAgentsError, OSError):
            self._execution.save(lease, workspace)
            lease.note(workspace_claim=None)

    @contextmanager
    def _job(self, lease: Lease, workspace: Workspace, *, writable: bool) -> Iterator[Job]:
        sandbox = self._workbench.sandbox(lease, workspace, (SETUP, AGENT), writable=writable)
        plan = lease.plan
        if (
            not plan.agent.is_command
            and plan.profile.unattended
            and self._gatekeeper.asks_every_command(plan)
        ):
            raise CleverAgentsError(
                f"There is no sandbox, so each of the agent's commands would ask, and profile "
                f"{plan.automation_profile} does not wait.",
                hint="Install bubblewrap, or on a throwaway machine set CLEVERAGENTS_SANDBOX=off.",
            )
        supervisor = PlanSupervisor(self._store, self._gatekeeper, lease)
        try:
            yield Job(
                agent=plan.agent,
                task=plan.task,
                arguments=plan.arguments,
                sandbox=sandbox,
                supervisor=supervisor,
                strategy=plan.strategy,
                checks=tuple(check.command for check in plan.checks),
                forbidden_paths=plan.policy.forbidden_paths,
                messages=tuple(message.text for message in plan.messages),
                memory=self._store.attachments.get(plan.id, "memory"),
                network=plan.policy.network,
                private_paths=frozenset(map(path_text, workspace.snapshot.private)),
            )
        finally:
            supervisor.record()


@contextmanager
def _freed_if_full(plan: Plan, workspace: Workspace) -> Iterator[None]:
    """A command starts afresh on retry, so what it wrote can go, to make room for its plan."""
    try:
        yield
    except Exception:
        if plan.agent.is_command and shutil.disk_usage(workspace.tree).free < SPARE_BYTES:
            files.remove(workspace.tree)
        raise
