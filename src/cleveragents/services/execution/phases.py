"""Running Strategize and Execute, or ending them for a caller who did the work."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from cleveragents.agents.job import Job
from cleveragents.agents.registry import load_agent
from cleveragents.domain.agent import Strategy
from cleveragents.domain.change import path_text
from cleveragents.domain.errors import CleverAgentsError, DisconnectedError
from cleveragents.domain.event import EventKind
from cleveragents.domain.fault import fault_of
from cleveragents.domain.moves import work
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import Gate
from cleveragents.domain.state import Phase
from cleveragents.services.execution.agent_settings import AgentSettings, agent_settings
from cleveragents.services.execution.completion import Completion
from cleveragents.services.execution.supervisor import PlanSupervisor
from cleveragents.services.execution.workbench import Workbench
from cleveragents.services.gatekeeper import Gatekeeper
from cleveragents.services.installation import Installation
from cleveragents.services.lease import Lease, Leases, Watcher
from cleveragents.services.ledger import Ledger, LostPlanError
from cleveragents.workspace import files
from cleveragents.workspace.workspace import Workspace

SPARE_BYTES = 16 << 20


class Phases:
    def __init__(self, installation: Installation, ledger: Ledger) -> None:
        self._installation, self._store, self._ledger = installation, installation.store, ledger
        self._gatekeeper, self._workbench = Gatekeeper(installation), Workbench(installation)
        self._leases = Leases(self._store, ledger)
        self._completion = Completion(self._store, self._workbench, self._gatekeeper)

    def start(self, plan_id: str, phase: Phase) -> Plan:
        """Take a plan that is queued for that phase."""
        return self._leases.take(plan_id, partial(work.start, phase=phase))

    def run(self, started: Plan, watcher: Watcher) -> None:
        phase = self._strategize if started.phase is Phase.STRATEGIZE else self._execute
        self._attempt(started, watcher, phase)

    def complete_strategize(self, plan: Plan, strategy: Strategy) -> Plan:
        """End the phase for a caller who did its work."""
        return self._attempt(
            plan, Watcher(), partial(self._propose, strategy=strategy, scored=False)
        )

    def complete_execute(self, plan: Plan, report: str) -> Plan:
        """End the phase for a caller who did its work."""

        def finish(lease: Lease) -> None:
            if not (plan.work.workspace_claim or plan.checks or plan.files):
                self._completion.finish_untouched(lease)
                return
            with self._workbench.for_execute(lease) as workspace:
                checker = self._completion.checker(lease, workspace)
                self._completion.finish(lease, workspace, checker, report, scored=False)

        return self._attempt(plan, Watcher(), finish)

    def open_workspace(self, plan: Plan) -> Workspace:
        """The workspace of a plan whose caller does its work. The plan's claim keeps it theirs."""
        lease = Lease(self._store, self._ledger, plan, Watcher())
        with self._workbench.for_execute(lease, in_tree=True) as workspace:
            return workspace

    def _attempt(self, plan: Plan, watcher: Watcher, phase: Callable[[Lease], None]) -> Plan:
        with self._leases.hold(plan, watcher) as lease, suppress(LostPlanError):
            try:
                phase(lease)
            except DisconnectedError:  # What was saved is unknown, so recovery reads it afresh.
                raise
            except BaseException as error:
                fault = fault_of(error, keeps_work=plan.agent.abilities.resumes)
                lease.make(work.fail, fault)
                if not isinstance(error, CleverAgentsError | OSError):
                    raise
        return self._ledger.get(plan.id)

    def _strategize(self, lease: Lease) -> None:
        if not (strategy := lease.plan.agent.fixed_strategy):
            agent = load_agent(lease.plan.agent)
            with self._workbench.fresh(lease.plan) as workspace:
                self._workbench.set_up(lease, workspace)
                with self._job(lease, workspace) as job:
                    strategy = agent.strategize(job)
        if strategy:
            self._propose(lease, strategy, scored=True)
        else:
            lease.make(work.suspend)

    def _propose(self, lease: Lease, strategy: Strategy, *, scored: bool) -> None:
        with lease.open() as transition:
            transition.make(work.complete_strategize, strategy)
            self._gatekeeper.arrive(transition, Gate.CREATE_TOOL, scored=scored)

    def _execute(self, lease: Lease) -> None:
        agent = load_agent(lease.plan.agent)
        with ExitStack() as scope:
            workspace = scope.enter_context(self._workbench.for_execute(lease))
            scope.enter_context(_freed_if_full(lease.plan, workspace))
            checker = self._completion.checker(lease, workspace)
            # Such an agent spends its time waiting for a model, which leaves the machine free.
            if not lease.plan.agent.is_plain_command and self._completion.wants_evidence(
                lease.plan
            ):
                scope.enter_context(checker.comparing_early())
            try:
                with self._job(lease, workspace) as job:
                    report = agent.execute(job)
            except CleverAgentsError:
                self._keep_what_was_done(lease, workspace)
                raise
            if report is None:
                self._completion.save(lease, workspace)
                lease.make(work.suspend)
            else:
                self._completion.finish(lease, workspace, checker, report, scored=True)

    def _keep_what_was_done(self, lease: Lease, workspace: Workspace) -> None:
        """After a failure, store the diff and free the workspace, or else go on holding it."""
        with suppress(CleverAgentsError, OSError):
            self._completion.save(lease, workspace)
            lease.make(work.claim_workspace, None)

    @contextmanager
    def _job(self, lease: Lease, workspace: Workspace) -> Iterator[Job]:
        self._workbench.record_sandbox(lease)
        plan, commands = lease.plan, self._workbench.commands(lease)
        if (
            plan.agent.abilities.has_steps
            and plan.profile.unattended
            and self._gatekeeper.asks_every_command(plan)
        ):
            raise CleverAgentsError(
                f"There is no sandbox, so each of the agent's commands would ask, and profile "
                f"{plan.automation_profile} does not wait.",
                hint=f"{commands.choice.remedy} Or, on a throwaway machine, set "
                "CLEVERAGENTS_SANDBOX=off.",
            )
        supervisor = PlanSupervisor(self._store, self._gatekeeper, lease)
        settings = self._agent_settings(lease, workspace)
        try:
            yield Job(
                agent=plan.agent,
                task=plan.request.task,
                arguments=plan.request.arguments,
                sandbox=commands.sandbox(workspace),
                supervisor=supervisor,
                strategy=plan.strategy,
                checks=tuple(check.command for check in plan.checks),
                forbidden_paths=plan.request.policy.forbidden_paths,
                messages=tuple(message.text for message in plan.work.messages),
                memory=self._store.attachments.get(plan.id, "memory"),
                network=plan.request.policy.network,
                private_paths=frozenset(map(path_text, workspace.snapshot.private)),
                mcp_servers=settings.mcp_servers,
                trusted_files=settings.trusted_files,
                home=self._workbench.agent_homes / plan.id,
            )
        finally:
            supervisor.record()

    def _agent_settings(self, lease: Lease, workspace: Workspace) -> AgentSettings:
        if not lease.plan.agent.abilities.has_steps:
            return AgentSettings({}, {})
        notice = partial(lease.log, EventKind.NOTICE)
        return agent_settings(
            self._installation, lease.plan.project, workspace.checkout.root, notice
        )


@contextmanager
def _freed_if_full(plan: Plan, workspace: Workspace) -> Iterator[None]:
    """What an agent that cannot resume has written can go, to make room for its plan."""
    try:
        yield
    except Exception:
        if (
            not plan.agent.abilities.resumes
            and shutil.disk_usage(workspace.tree).free < SPARE_BYTES
        ):
            files.remove(workspace.tree)
        raise
