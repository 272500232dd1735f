"""Every way in which a person moves a plan. Each is one transaction, and runs nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Unpack

from msgspec.structs import replace

from cleveragents.domain import permissions
from cleveragents.domain.access import Caller, require_no_higher, require_no_looser
from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import PlanError
from cleveragents.domain.moves import control, gates, operations
from cleveragents.domain.operation import Apply, Selection
from cleveragents.domain.permissions import Command
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import AutomationProfile, Autonomy, Gate, ProfileSource
from cleveragents.domain.project import Destination
from cleveragents.domain.state import OperationQueued
from cleveragents.services.changes import ChangeService
from cleveragents.services.drafting import LimitOptions, require_strategy, require_text, with_limits
from cleveragents.services.gatekeeper import Gatekeeper
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Ledger, Transition
from cleveragents.services.profiles import AutomationProfileService, Layer
from cleveragents.services.projects import ProjectService
from cleveragents.services.queries import PlanQueries

APPROVALS: dict[Gate | None, Command] = {
    Gate.CREATE_TOOL: Command.EXECUTE,
    Gate.SELECT_TOOL: Command.APPLY,
}


class PlanCommands:
    """With a `digest`, an answer counts only if it is for exactly what the plan asks now."""

    def __init__(self, installation: Installation, ledger: Ledger, queries: PlanQueries) -> None:
        self._store, self._ledger, self._queries = installation.store, ledger, queries
        self._gatekeeper, self._changes = Gatekeeper(installation), ChangeService(installation)
        self._profiles = AutomationProfileService(installation)
        self._projects = ProjectService(installation)

    def approve(
        self,
        caller: Caller,
        plan_id: str,
        digest: str | None,
        *,
        gate: Gate | None = None,
        selection: Selection | None = None,
        always: bool = False,
    ) -> Plan:
        """Say yes at `gate`, or whichever is waiting. `always` covers that gate's later steps."""
        seen, selection = self._queries.get(plan_id), selection or Selection()
        command = _approval(seen, gate, selection, always=always)
        profile = self._gatekeeper.profile_in_force(seen)
        _require(seen, caller, profile, command, digest)
        apply = self._apply_for(caller, seen, selection)  # It may be slow, so it holds no lock.
        with self._ledger.open(seen.id) as transition:
            plan = transition.plan
            _require(plan, caller, profile, command, seen.digest_to_answer)
            if isinstance(queued := plan.state.operation, Apply):
                return _already_approved(plan, queued, selection, apply)
            is_short_of_gate = not plan.waiting_on or command is Command.SKIP_CHECKS
            if is_short_of_gate and plan.waiting_on is not Gate.SELECT_TOOL:
                transition.make(gates.bring_to_apply, caller.name, transition.now)
            if gate not in (None, transition.plan.waiting_on):
                raise permissions.wrong_state(plan, "approve")
            self._add_approval(transition, caller, profile.approvers, apply, always=always)
        return transition.plan

    def reject(self, caller: Caller, plan_id: str, digest: str | None, reason: str) -> Plan:
        reason = require_text("reason", reason, empty=True)
        with self._refusing(caller, Command.REJECT, plan_id, digest) as transition:
            transition.make(gates.reject, caller.name, reason)
        return transition.plan

    def deny(self, caller: Caller, plan_id: str, digest: str | None, reason: str) -> Plan:
        reason = require_text("reason", reason, empty=True)
        with self._refusing(caller, Command.DENY, plan_id, digest) as transition:
            transition.make(gates.deny, caller.name, reason)
        return transition.plan

    def revise(self, caller: Caller, plan_id: str, digest: str | None, feedback: str) -> Plan:
        feedback = require_text("feedback", feedback)
        with self._refusing(caller, Command.REVISE, plan_id, digest) as transition:
            transition.make(gates.revise, caller.name, feedback)
        return transition.plan

    def edit_strategy(
        self, caller: Caller, plan_id: str, digest: str | None, strategy: Strategy
    ) -> Plan:
        require_text("strategy", require_strategy(strategy).summary)
        with self._open(caller, Command.EDIT_STRATEGY, plan_id, digest) as transition:
            transition.make(gates.edit_strategy, caller.name, strategy, transition.now)
        return transition.plan

    def retry(
        self, caller: Caller, plan_id: str, *, fresh: bool, **limits: Unpack[LimitOptions]
    ) -> Plan:
        with self._open(caller, Command.RETRY, plan_id) as transition:
            plan = transition.plan
            raised = with_limits(plan.controls.limits, limits)
            if not caller.is_admin:
                require_no_higher(raised, plan.controls.limits)
            fresh = fresh or not control.can_carry_on(plan, raised)
            transition.make(control.retry, caller.name, raised, fresh=fresh)
            if fresh:
                self._store.attachments.delete(plan.id, "memory")
        return transition.plan

    def revert(self, caller: Caller, plan_id: str) -> Plan:
        with self._open(caller, Command.REVERT, plan_id) as transition:
            if not transition.plan.state.operation:
                transition.make(operations.queue_revert, caller.name)
        return transition.plan

    def cancel(self, caller: Caller, plan_id: str) -> Plan:
        with self._open(caller, Command.CANCEL, plan_id) as transition:
            transition.make(control.cancel, caller.name)
        return transition.plan

    def pause(self, caller: Caller, plan_id: str) -> Plan:
        with self._open(caller, Command.PAUSE, plan_id) as transition:
            transition.make(control.pause, caller.name, transition.now)
        return transition.plan

    def resume(self, caller: Caller, plan_id: str, profile: str | None) -> Plan:
        """Lift a pause, and pass the waiting gate if the profile now does."""
        with self._open(caller, Command.RESUME, plan_id) as transition:
            plan = transition.plan
            if profile:
                autonomy = self._autonomy(caller, plan, profile)
            else:
                ceiling = plan.request.policy.ceiling
                autonomy = self._profiles.capped(control.autonomy_on_resume(plan), ceiling)
            transition.make(control.resume, caller.name, autonomy)
            decision, question = self._gatekeeper.judge_again(transition.plan), plan.state.question
            if decision and decision.passes and question:
                self._gatekeeper.act_on(transition, decision, question.step)
        return transition.plan

    def set_automation(self, caller: Caller, plan_id: str, profile: str) -> Plan:
        with self._open(caller, Command.SET_AUTOMATION, plan_id) as transition:
            autonomy = self._autonomy(caller, transition.plan, profile)
            transition.make(control.set_autonomy, caller.name, autonomy)
        return transition.plan

    @contextmanager
    def _open(
        self, caller: Caller, command: Command, plan_id: str, digest: str | None = None
    ) -> Iterator[Transition]:
        """For any command but an approval, which alone depends on the profile in force."""
        with self._ledger.open(self._queries.get(plan_id).id) as transition:
            _require(transition.plan, caller, transition.plan.profile, command, digest)
            yield transition

    @contextmanager
    def _refusing(
        self, caller: Caller, command: Command, plan_id: str, digest: str | None
    ) -> Iterator[Transition]:
        """As `_open`, for an answer that counts against the agent's record."""
        with self._open(caller, command, plan_id, digest) as transition:
            plan = transition.plan
            # A change that failed its checks never came to Apply, but the verdict is on it too.
            on_change = plan.failed_checks or Command.APPLY in permissions.possible(plan)
            judged = {plan.waiting_on, Gate.SELECT_TOOL if on_change else None}
            for gate in filter(None, {plan.waiting_on} if plan.state.landed else judged):
                self._gatekeeper.learn(plan, gate, approved=False)
            yield transition

    def _add_approval(
        self, transition: Transition, caller: Caller, approvers: int, apply: Apply, *, always: bool
    ) -> None:
        asked, gate = transition.plan, transition.plan.waiting_on
        transition.make(gates.approve, caller.name, approvers, apply, always=always)
        # An approval at the Apply gate joins the record only when its change has landed.
        if gate and gate is not Gate.SELECT_TOOL and not transition.plan.state.question:
            rewritten = gate is Gate.CREATE_TOOL and asked.work.strategy_rewritten
            self._gatekeeper.learn(asked, gate, approved=not rewritten)

    def _apply_for(self, caller: Caller, plan: Plan, wanted: Selection) -> Apply:
        """The Apply that an approval stands for.

        One that names no files keeps the choice of an Apply that failed. A commit may go to the
        branch that the plan began on, to one that it has asked about, or to the one in front of an
        admin who asks for a commit in so many words.
        """
        configured, fault = plan.request.policy.apply_to, plan.state.fault
        if wanted.to not in (None, configured, Destination.BRANCH):
            caller.require_admin(f"apply to {wanted.to} in place of {configured}")
        if (earlier := plan.state.chosen) and not wanted.is_partial:
            wanted = replace(wanted, only=earlier.only, hunks=earlier.hunks)
        branch, asked_about = plan.request.branch, fault.branch if fault else None
        is_explicit = wanted.to is Destination.COMMIT and caller.is_admin
        if is_explicit or asked_about:
            current = self._projects.current_branch(plan.project)
            is_allowed = current and (is_explicit or current in (branch, asked_about))
            branch = current if is_allowed else branch or asked_about
        return Apply(self._changes.plainest(plan, wanted), by_person=True, branch=branch)

    def _autonomy(self, caller: Caller, plan: Plan, name: str) -> Autonomy:
        layer = Layer(ProfileSource.PLAN, require_text("profile", name))
        autonomy = self._profiles.choose(layer, ceiling=plan.request.policy.ceiling)
        if not caller.is_admin:
            require_no_looser(autonomy.profile, plan.controls.unpaused_profile)
        return autonomy


def _require(
    plan: Plan, caller: Caller, profile: AutomationProfile, command: Command, digest: str | None
) -> None:
    if caller.may_answer:  # A viewer is told of the role, whatever the digest.
        gates.require_seen(plan, digest)
    permissions.require(plan, caller, profile, command)


def _approval(plan: Plan, gate: Gate | None, selection: Selection, *, always: bool) -> Command:
    """The command that an approval with these options amounts to."""
    if always:
        return Command.ALWAYS
    if selection.skip_checks and not isinstance(plan.state, OperationQueued):
        return Command.SKIP_CHECKS
    return APPROVALS.get(gate, Command.APPROVE)


def _already_approved(plan: Plan, queued: Apply, wanted: Selection, apply: Apply) -> Plan:
    """An earlier `apply` may have died after approving. Another then only has to run it."""
    if wanted != Selection() and apply.selection != queued.selection:
        raise PlanError(
            f"Plan {plan.id} is already approved, with another choice, and queued to apply.",
            hint="Pause it to choose again.",
        )
    return plan
