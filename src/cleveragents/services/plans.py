"""The lifecycle of a plan, as Python programs drive it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from cleveragents.config.documents import convert
from cleveragents.domain.access import Caller, Role
from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import PlanError, UsageError
from cleveragents.domain.operation import Outcome, Revert, Selection
from cleveragents.domain.permissions import wrong_state
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import AutomationLevel, Gate
from cleveragents.domain.project import Destination
from cleveragents.domain.state import OperationQueued, Phase, ProcessingState, Running
from cleveragents.services.apply.selection import as_typed
from cleveragents.services.commands import PlanCommands
from cleveragents.services.drafting import (
    LimitOptions,
    PlanOptions,
    one_profile,
    require_strategy,
    require_text,
)
from cleveragents.services.gatekeeper import Gatekeeper
from cleveragents.services.installation import Installation
from cleveragents.services.lease import Watcher
from cleveragents.services.profiles import AutomationProfileService
from cleveragents.services.queries import PlanQueries
from cleveragents.services.runner import Runner
from cleveragents.services.scheduling.scheduler import Place, Scheduler
from cleveragents.services.starting import PlanStarter, ProjectName


class PlanLifecycleService:
    """Every transition of a plan. Each returns the plan, or raises `PlanError` and changes nothing.

    `by` names the person for the log, and defaults to this process's user. With a `digest`, an
    answer counts only if it is for exactly what the gate shows now. A transition that queues a
    phase does not run it: `CleverAgents.run` does. With `may_loosen` false, a looser profile or a
    higher limit than the plan has is refused.
    """

    def __init__(
        self,
        installation: Installation,
        queries: PlanQueries,
        starter: PlanStarter,
        commands: PlanCommands,
        scheduler: Scheduler,
        runner: Runner,
    ) -> None:
        self._installation, self._queries, self._starter = installation, queries, starter
        self._commands, self._scheduler, self._runner = commands, scheduler, runner

    def create_plan(
        self,
        task: str,
        project: ProjectName = None,
        *,
        by: str | None = None,
        **options: Unpack[PlanOptions],
    ) -> Plan:
        """Queue a plan for a one-off task, on a project's name or folder, or the current folder."""
        return self._starter.from_task(self._caller(by), task, project, options)

    def use_action(
        self,
        action: str,
        project: ProjectName = None,
        arguments: Mapping[str, str] | None = None,
        *,
        by: str | None = None,
        **options: Unpack[PlanOptions],
    ) -> Plan:
        """Queue a plan from an action."""
        return self._starter.from_action(
            self._caller(by), action, project, arguments or {}, options
        )

    def get_plan(self, plan_id: str) -> Plan:
        """The plan with that id or unique prefix. One whose runner has died is recovered first."""
        return self._queries.get(plan_id)

    def start_strategize(self, plan_id: str) -> Plan:
        """Start Strategize, to do its work yourself."""
        return self._runner.phases.start(plan_id, Phase.STRATEGIZE)

    def complete_strategize(self, plan_id: str, strategy: Strategy | None = None) -> Plan:
        """End Strategize. The plan is queued for Execute if its profile lets it pass."""
        plan = self._owned(plan_id, Phase.STRATEGIZE)
        strategy = strategy or plan.agent.fixed_strategy or Strategy(plan.request.task)
        return self._runner.phases.complete_strategize(plan, require_strategy(strategy))

    def execute_plan(
        self, plan_id: str, *, digest: str | None = None, by: str | None = None
    ) -> Plan:
        """Approve the strategy, which queues Execute."""
        return self.approve_plan(plan_id, gate=Gate.CREATE_TOOL, digest=digest, by=by)

    def start_execute(self, plan_id: str) -> Plan:
        """Start Execute, to do its work yourself in `workspace`."""
        return self._runner.phases.start(plan_id, Phase.EXECUTE)

    def workspace(self, plan_id: str) -> Path:
        """The private copy of the checkout to work in, after `start_execute`."""
        return self._runner.phases.open_workspace(self._owned(plan_id, Phase.EXECUTE)).tree

    def complete_execute(self, plan_id: str, report: str = "") -> Plan:
        """Capture and check what was done in the workspace, and apply it if the profile says so."""
        plan, report = (
            self._owned(plan_id, Phase.EXECUTE),
            require_text("report", report, empty=True),
        )
        return self._run_operation(self._runner.phases.complete_execute(plan, report))[0]

    def apply_plan(
        self,
        plan_id: str,
        *,
        only: Sequence[str | os.PathLike[str]] | None = None,
        hunks: Mapping[str, Sequence[int]] | None = None,
        to: str | None = None,
        skip_checks: bool = False,
        digest: str | None = None,
        by: str | None = None,
    ) -> Plan:
        """Approve the change and land it. On `ConflictError` the plan still waits at its gate.

        `only` holds paths or folders from the top of the project, and `hunks` the numbers of the
        hunks to take from a file. Given either, they must choose something. Given neither, the
        choice of an Apply that failed still holds, and `only=["."]` takes everything. A plan that
        workers run is returned queued.
        """
        if (only, hunks) != (None, None) and not (only or hunks):
            raise UsageError(
                "Nothing was chosen, so nothing was applied.",
                hint="To apply the whole change, pass `only=['.']`.",
            )
        paths = [only] if isinstance(only, str | os.PathLike) else only or ()
        selection = Selection(
            convert(to, Destination, "to") if to else None,
            as_typed([os.fspath(path) for path in paths], self.get_plan(plan_id).files),
            {path: tuple(numbers) for path, numbers in (hunks or {}).items()},
            skip_checks,
        )
        plan = self.approve_plan(
            plan_id, gate=Gate.SELECT_TOOL, selection=selection, digest=digest, by=by
        )
        return self._run_or_raise(plan)

    def approve_plan(
        self,
        plan_id: str,
        *,
        gate: Gate | None = None,
        selection: Selection | None = None,
        always: bool = False,
        digest: str | None = None,
        by: str | None = None,
    ) -> Plan:
        """Say yes at `gate`, or whichever is waiting. `always` covers that gate's later steps."""
        plan = self._commands.approve(
            self._caller(by), plan_id, digest, gate=gate, selection=selection, always=always
        )
        return self._run_or_raise(plan) if isinstance(plan.state.operation, Revert) else plan

    def reject_plan(
        self, plan_id: str, reason: str = "", *, digest: str | None = None, by: str | None = None
    ) -> Plan:
        """End the plan as cancelled and keep its diff. At the revert gate, keep the change."""
        return self._commands.reject(self._caller(by), plan_id, digest, reason)

    def deny_step(
        self, plan_id: str, reason: str = "", *, digest: str | None = None, by: str | None = None
    ) -> Plan:
        """Say no to the waiting step. The agent reads the reason and goes on."""
        return self._commands.deny(self._caller(by), plan_id, digest, reason)

    def revise_plan(
        self, plan_id: str, feedback: str, *, digest: str | None = None, by: str | None = None
    ) -> Plan:
        """Send the strategy, the change or the waiting step back to the agent with feedback."""
        return self._commands.revise(self._caller(by), plan_id, digest, feedback)

    def edit_strategy(
        self, plan_id: str, strategy: Strategy, *, digest: str | None = None, by: str | None = None
    ) -> Plan:
        """Replace the waiting strategy. For a command, the summary is the command line."""
        return self._commands.edit_strategy(self._caller(by), plan_id, digest, strategy)

    def retry_plan(
        self,
        plan_id: str,
        *,
        fresh: bool = False,
        by: str | None = None,
        may_loosen: bool = True,
        **limits: Unpack[LimitOptions],
    ) -> Plan:
        """Queue the current phase again, on today's files and with any limits raised.

        An agent that was cut short, or that waits in mid-work and is given other limits, carries on
        from where it was, unless `fresh` is set.
        """
        return self._commands.retry(self._caller(by, may_loosen), plan_id, fresh=fresh, **limits)

    def revert_plan(self, plan_id: str, *, by: str | None = None) -> Plan:
        """Take out what the plan landed, and keep every edit made since.

        A plan that workers run is returned queued.
        """
        return self._run_or_raise(self._commands.revert(self._caller(by), plan_id))

    def cancel_plan(self, plan_id: str, *, by: str | None = None) -> Plan:
        """End the plan, stopping its agent if one is running."""
        return self._commands.cancel(self._caller(by), plan_id)

    def pause_plan(self, plan_id: str, *, by: str | None = None) -> Plan:
        """Set the plan to `manual`. A running agent stops at its next step and keeps its work."""
        return self._commands.pause(self._caller(by), plan_id)

    def resume_plan(
        self,
        plan_id: str,
        automation_level: str | None = None,
        *,
        automation_profile: str | None = None,
        by: str | None = None,
        may_loosen: bool = True,
    ) -> Plan:
        """Lift a pause, and pass the waiting gate if the profile now does.

        With no level the plan gets `review_before_apply`, but never more than it had before.
        """
        name = one_profile(automation_profile, automation_level)
        plan = self._commands.resume(self._caller(by, may_loosen), plan_id, name)
        return self._run_operation(plan)[0]

    def set_plan_automation_level(
        self, plan_id: str, level: str, *, by: str | None = None, may_loosen: bool = True
    ) -> Plan:
        """Give the plan another level or profile. This moves nothing by itself."""
        return self._commands.set_automation(self._caller(by, may_loosen), plan_id, level)

    def should_auto_progress(self, plan_id: str) -> bool:
        """Whether the plan has completed a phase, and its profile passes the gate that follows."""
        plan = self.get_plan(plan_id)
        if plan.processing_state is not ProcessingState.COMPLETE or plan.controls.paused:
            return False
        decision = Gatekeeper(self._installation).judge_again(plan)
        return decision is not None and decision.passes

    def resolve_automation_level(self) -> AutomationLevel:
        """The level of a plan for which no plan, action or project chooses a profile."""
        return AutomationProfileService(self._installation).resolve_profile().level

    def _run_operation(self, plan: Plan) -> tuple[Plan, Outcome | None]:
        """Run a queued Apply or Revert, if it is this process's to run."""
        if isinstance(plan.state, OperationQueued) and self._scheduler.place(plan) is Place.HERE:
            outcome = self._runner.run_phase(plan, Watcher())
            return self.get_plan(plan.id), outcome
        return plan, None

    def _run_or_raise(self, queued: Plan) -> Plan:
        plan, outcome = self._run_operation(queued)
        if outcome and outcome.fault:
            raise (plan.state.fault or outcome.fault).as_error()
        return plan

    def _owned(self, plan_id: str, phase: Phase) -> Plan:
        plan = self.get_plan(plan_id)
        if not (isinstance(plan.state, Running) and plan.phase is phase):
            raise wrong_state(plan, f"work on the {phase} phase of")
        if not self._installation.store.owners.is_mine(plan.state.owner):
            raise PlanError(f"Another process is running plan {plan.id}.", hint="Wait for it.")
        return plan

    def _caller(self, by: str | None, may_loosen: bool = True) -> Caller:
        return Caller(by or self._installation.person, Role.ADMIN if may_loosen else Role.APPROVER)
