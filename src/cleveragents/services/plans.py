"""The lifecycle of a plan, as programs, the command line and the server drive it."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import msgspec

from cleveragents.config.documents import convert
from cleveragents.domain.access import require_no_higher, require_no_looser
from cleveragents.domain.action import Action
from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import PlanError, UsageError
from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.moves import Move, control, gates, require
from cleveragents.domain.plan import Phase, Plan, ProcessingState, Selection
from cleveragents.domain.profile import AutomationLevel, Autonomy, Gate, ProfileSource
from cleveragents.domain.project import Destination
from cleveragents.services.actions import FoundAction
from cleveragents.services.drafting import (
    Drafter,
    LimitOptions,
    PlanOptions,
    one_profile,
    require_text,
    with_limits,
)
from cleveragents.services.profiles import Layer
from cleveragents.services.running.lease import Watcher

if TYPE_CHECKING:
    from cleveragents.services.app import CleverAgents

ProjectName = str | os.PathLike[str] | None
VERBS: dict[Gate | None, str] = {Gate.CREATE_TOOL: "execute", Gate.SELECT_TOOL: "apply"}


class PlanLifecycleService:
    """Every transition of a plan. Each returns the plan, or raises `PlanError` and changes nothing.

    `by` names the person for the log, and defaults to this process's user. With a `digest`, an
    answer counts only if it is for exactly what the gate shows now. A transition that queues a
    phase does not run it: `CleverAgents.run` does. With `may_loosen` false, a looser profile or a
    higher limit than the plan has is refused.
    """

    def __init__(self, app: "CleverAgents") -> None:
        self._app, self._ledger, self._store = app, app.ledger, app.installation.store
        self._drafter = Drafter(app.installation, app.projects, app.profiles, app.config)

    def create_plan(
        self,
        task: str,
        project: ProjectName = None,
        *,
        by: str | None = None,
        **options: Unpack[PlanOptions],
    ) -> Plan:
        """Queue a plan for a one-off task, on a project's name or folder, or the current folder."""
        place, found = self._app.projects.locate(project), FoundAction(Action("", task))
        with self._app.projects.current(place.project):
            return self._create(self._drafter.draft(found, place, {}, self._who(by), options))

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
        place = self._app.projects.locate(project)
        with self._app.projects.current(place.project):
            found = self._app.actions.get(action, place.project)
            return self._create(
                self._drafter.draft(found, place, arguments or {}, self._who(by), options)
            )

    def get_plan(self, plan_id: str) -> Plan:
        """The plan with that id or unique prefix. One whose runner has died is recovered first."""
        return self._app.recovery.current(plan_id)

    def start_strategize(self, plan_id: str) -> Plan:
        """Take the Strategize phase in hand, to do its work yourself."""
        return self._app.runner.start(plan_id, Phase.STRATEGIZE)

    def complete_strategize(self, plan_id: str, strategy: Strategy | None = None) -> Plan:
        """End Strategize. The plan is queued for Execute if its profile lets it pass."""
        plan = self._in_hand(plan_id, Phase.STRATEGIZE)
        strategy = _checked(strategy or Strategy(plan.agent.command or plan.task))
        return self._app.runner.complete_strategize(plan, strategy)

    def execute_plan(
        self, plan_id: str, *, digest: str | None = None, by: str | None = None
    ) -> Plan:
        """Approve the strategy, which queues Execute."""
        return self.approve_plan(plan_id, gate=Gate.CREATE_TOOL, digest=digest, by=by)

    def start_execute(self, plan_id: str) -> Plan:
        """Take the Execute phase in hand, to do its work yourself in `workspace`."""
        return self._app.runner.start(plan_id, Phase.EXECUTE)

    def workspace(self, plan_id: str) -> Path:
        """The private copy of the checkout to work in, after `start_execute`."""
        return self._app.runner.open_workspace(self._in_hand(plan_id, Phase.EXECUTE)).tree

    def complete_execute(self, plan_id: str, report: str = "") -> Plan:
        """Capture and check what was done in the workspace, and apply it if the profile says so."""
        plan = self._app.runner.complete_execute(
            self._in_hand(plan_id, Phase.EXECUTE), require_text("report", report, empty=True)
        )
        return self._land_if_due(plan)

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
        hunks to take from a file. Given either, they must choose something. A plan that workers
        run is returned queued.
        """
        from cleveragents.services.landing.selection import as_typed

        if (only, hunks) != (None, None) and not (only or hunks):
            raise UsageError(
                "Nothing was chosen, so nothing was applied.",
                hint="To apply the whole change, leave out `only` and `hunks`.",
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
        if not plan.is_runnable or self._app.dispatch.runs_elsewhere(plan):
            return plan
        started = self._app.runner.start(plan.id, Phase.APPLY)
        return self._app.lander.apply(started, Watcher(), raising=True)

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
        plan, who = self.get_plan(plan_id), self._who(by)
        selection = self._app.changes.validated(plan, selection)
        with self._ledger.open(plan.id) as transition:
            gates.require_seen(transition.plan, digest)
            overruling = selection and selection.skip_checks
            if overruling and transition.plan.waiting_on is not Gate.SELECT_TOOL:
                transition.make(gates.overrule_checks(transition.plan, who, transition.now))
            asked = transition.plan
            waiting = gates.open_question(asked, VERBS.get(gate, "approve"), gate).gate
            profile = self._app.gatekeeper.profile_in_force(asked)
            transition.make(gates.approve(asked, who, profile, selection=selection, always=always))
            if passed := transition.plan.question is None:
                whole = not selection or not (selection.only or selection.hunks)
                rewritten = waiting is Gate.CREATE_TOOL and asked.strategy_rewritten
                self._app.gatekeeper.learn(asked, waiting, approved=whole and not rewritten)
        if passed and waiting is Gate.REVERT:
            return self.revert_plan(plan.id, by=who)
        return transition.plan

    def reject_plan(
        self, plan_id: str, reason: str = "", *, digest: str | None = None, by: str | None = None
    ) -> Plan:
        """End the plan as cancelled and keep its diff. At the revert gate, keep the change."""
        reason = require_text("reason", reason, empty=True)
        return self._refuse(plan_id, digest, lambda plan: gates.reject(plan, self._who(by), reason))

    def deny_step(
        self, plan_id: str, reason: str = "", *, digest: str | None = None, by: str | None = None
    ) -> Plan:
        """Say no to the waiting step. The agent reads the reason and goes on."""
        reason = require_text("reason", reason, empty=True)
        return self._refuse(plan_id, digest, lambda plan: gates.deny(plan, self._who(by), reason))

    def revise_plan(
        self, plan_id: str, feedback: str, *, digest: str | None = None, by: str | None = None
    ) -> Plan:
        """Send the strategy, the change or the waiting step back to the agent with feedback."""
        feedback, who = require_text("feedback", feedback), self._who(by)

        def send_back(plan: Plan) -> Move:
            at_step = plan.question and plan.question.step
            return (gates.deny if at_step else gates.revise)(plan, who, feedback)

        return self._refuse(plan_id, digest, send_back)

    def edit_strategy(
        self, plan_id: str, strategy: Strategy, *, digest: str | None = None, by: str | None = None
    ) -> Plan:
        """Replace the waiting strategy. For a command, the summary is the command line."""
        require_text("strategy", _checked(strategy).summary)
        with self._ledger.open(plan_id) as transition:
            gates.require_seen(transition.plan, digest)
            transition.make(
                gates.edit_strategy(transition.plan, self._who(by), strategy, transition.now)
            )
        return transition.plan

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
        with self._ledger.open(self.get_plan(plan_id).id) as transition:
            plan = transition.plan
            raised = with_limits(plan.limits, limits)
            fresh = fresh or not control.can_carry_on(plan, raised)
            if not may_loosen:
                require_no_higher(raised, plan.limits)
            transition.make(control.retry(plan, self._who(by), raised, fresh=fresh))
            if fresh:
                self._store.attachments.delete(plan.id, "memory")
        return transition.plan

    def revert_plan(self, plan_id: str, *, by: str | None = None) -> Plan:
        """Take out what the plan landed, and keep every edit made since."""
        return self._app.lander.revert(self.get_plan(plan_id).id, self._who(by))

    def cancel_plan(self, plan_id: str, *, by: str | None = None) -> Plan:
        """End the plan, stopping its agent if one is running."""
        return self._make(plan_id, lambda plan: control.cancel(plan, self._who(by)))

    def pause_plan(self, plan_id: str, *, by: str | None = None) -> Plan:
        """Set the plan to `manual`. A running agent stops at its next step and keeps its work."""
        return self._make(plan_id, lambda plan: control.pause(plan, self._who(by)))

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
        with self._ledger.open(self.get_plan(plan_id).id) as transition:
            plan = transition.plan
            autonomy = self._autonomy(plan, name, may_loosen) if name else self._capped_resume(plan)
            transition.make(control.resume(plan, self._who(by), autonomy))
            decision = self._app.gatekeeper.judge_again(transition.plan)
            if decision and decision.passes and plan.question:
                self._app.gatekeeper.meet(transition, decision, plan.question.step)
        return self._land_if_due(transition.plan)

    def set_plan_automation_level(
        self, plan_id: str, level: str, *, by: str | None = None, may_loosen: bool = True
    ) -> Plan:
        """Give the plan another level or profile. This moves nothing by itself."""
        return self._make(
            plan_id,
            lambda plan: control.set_autonomy(
                plan, self._who(by), self._autonomy(plan, level, may_loosen)
            ),
        )

    def should_auto_progress(self, plan_id: str) -> bool:
        """Whether the plan has completed a phase, and its profile passes the gate that follows."""
        plan = self.get_plan(plan_id)
        if plan.processing_state is not ProcessingState.COMPLETE or plan.paused:
            return False
        decision = self._app.gatekeeper.judge_again(plan)
        return decision is not None and decision.passes

    def resolve_automation_level(self) -> AutomationLevel:
        """The level of a plan for which no plan, action or project chooses a profile."""
        return self._app.profiles.resolve_profile().level

    def _create(self, plan: Plan) -> Plan:
        chosen = f"profile {plan.automation_profile}, from the {plan.profile_source} layer"
        return self._ledger.create(
            plan, Event(EventKind.CREATED, plan.author, f"Created with {chosen}")
        )

    def _make(self, plan_id: str, move: Callable[[Plan], Move]) -> Plan:
        with self._ledger.open(self.get_plan(plan_id).id) as transition:
            transition.make(move(transition.plan))
        return transition.plan

    def _refuse(self, plan_id: str, digest: str | None, answer: Callable[[Plan], Move]) -> Plan:
        def refuse(plan: Plan) -> Move:
            gates.require_seen(plan, digest)
            move = answer(plan)
            # A change that failed its checks never came to Apply, but the verdict is on it too.
            judged = {plan.waiting_on, Gate.SELECT_TOOL if plan.failed_checks else None}
            for gate in filter(None, judged):
                self._app.gatekeeper.learn(plan, gate, approved=False)
            return move

        return self._make(plan_id, refuse)

    def _land_if_due(self, plan: Plan) -> Plan:
        due = plan.phase is Phase.APPLY and plan.is_runnable
        if due and not self._app.dispatch.runs_elsewhere(plan):
            return self._app.runner.run_phase(plan, Watcher())
        return plan

    def _in_hand(self, plan_id: str, phase: Phase) -> Plan:
        plan = self.get_plan(plan_id)
        require(plan, plan.is_running and plan.phase is phase, f"work on the {phase} phase of")
        if not self._store.owners.is_mine(plan.owner):
            raise PlanError(f"Another process is running plan {plan.id}.", hint="Wait for it.")
        return plan

    def _autonomy(self, plan: Plan, name: str, may_loosen: bool) -> Autonomy:
        autonomy = self._app.profiles.choose(
            Layer(ProfileSource.PLAN, require_text("profile", name)), ceiling=plan.policy.ceiling
        )
        if not may_loosen:
            require_no_looser(autonomy.profile, plan.unpaused_profile)
        return autonomy

    def _capped_resume(self, plan: Plan) -> Autonomy:
        return self._app.profiles.capped(control.autonomy_on_resume(plan), plan.policy.ceiling)

    def _who(self, by: str | None) -> str:
        return by or self._app.installation.person


def _checked(strategy: Strategy) -> Strategy:
    """A struct's constructor checks no types, and what is stored must be readable again."""
    return convert(msgspec.to_builtins(strategy), Strategy, "Strategy")
