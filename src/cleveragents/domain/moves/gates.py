"""Moves at a gate: the profile's decision, and a person's answer.

`_through` is the only way past a gate. It is reached by a decision that passes, or by enough
approvals of the open question.
"""

import hashlib
from typing import Any

import msgspec
from msgspec.structs import replace

from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import PlanError, StaleError, listed
from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.gate import Decision, Question, Reply, Step
from cleveragents.domain.moves import Move, move, refusal, require
from cleveragents.domain.plan import Fault, Message, Phase, Plan, ProcessingState, Selection
from cleveragents.domain.profile import AutomationProfile, Gate


def meet(plan: Plan, decision: Decision, now: float, step: Step | None = None) -> Move:
    """Act on the profile's decision: pass, ask, or, with nobody to ask, refuse."""
    gate, rule = decision.gate, f"profile {plan.automation_profile}"
    about = f"{gate} ({step.text})" if step else str(gate)
    plan = replace(plan, decision=decision)
    if decision.passes:
        event = Event(EventKind.PASSED, rule, f"Passed {about}: {decision.reason}", decision)
        return move(plan, event, **_through(plan, gate, step))
    if plan.profile.unattended and gate is not Gate.REVERT:
        refused = f"The {about} gate is closed and {rule} does not wait: {decision.reason}."
        event = Event(EventKind.REFUSED, rule, refused, decision)
        if step:
            return move(plan, event, answered_step=(step, Reply("no", refused)))
        fault = Fault(refused, "Choose a profile that waits with `set-automation`, then `retry`.")
        return move(plan, event, processing_state=ProcessingState.ERRORED, fault=fault)
    event = Event(EventKind.ASKED, rule, f"Waiting at {about}: {decision.reason}", decision)
    return Move(_asking(plan, gate, now, step), event)


def question_at(plan: Plan, gate: Gate, now: float, step: Step | None = None) -> Question:
    """The digest covers what is shown, and the occasion, so that a late duplicate is stale."""
    change = plan.proposal and plan.proposal.digest
    shown = (plan.id, plan.questions_asked, gate, step, plan.strategy, plan.messages, change)
    return Question(gate, hashlib.sha256(msgspec.json.encode(shown)).hexdigest(), now, step)


def require_seen(plan: Plan, digest: str | None) -> None:
    """Refuse an answer that names any question but the open one."""
    if digest is not None and digest != plan.digest_to_answer:
        raise StaleError(
            f"Plan {plan.id} has moved on from what you saw. Your answer was not used.",
            hint=f"Run `cleveragents show {plan.id}` and answer again.",
        )


def open_question(plan: Plan, verb: str, gate: Gate | None = None) -> Question:
    if gate is Gate.SELECT_TOOL and plan.failed_checks and plan.fault and not plan.question:
        raise refusal(plan, verb) if plan.is_terminal else _checks_failed(plan)
    if plan.question is None or gate not in (None, plan.question.gate):
        raise refusal(plan, verb)
    return plan.question


def approve(
    plan: Plan,
    who: str,
    profile: AutomationProfile,
    *,
    selection: Selection | None = None,
    always: bool = False,
) -> Move:
    """Add one approval. `profile`, the one in force, says how many open the gate."""
    question = open_question(plan, "approve")
    gate, step = question.gate, question.step
    if always and not step:
        raise PlanError("Only a step's gate can be approved for the rest of a plan.")
    if who == plan.author and not profile.author_may_approve:
        raise PlanError(
            f"Profile {profile.name} does not let a plan's author approve it.",
            hint="Ask someone else to approve.",
        )
    if (
        gate is Gate.SELECT_TOOL
        and plan.failed_checks
        and not (selection or Selection()).skip_checks
    ):
        raise _checks_failed(plan)
    # Approvals of a different selection are approvals of different content.
    earlier = question.approvals if selection == plan.selection or step else ()
    if who in earlier:
        raise PlanError(f"{who} has already approved this.", hint="Ask another approver.")
    approvals = (*earlier, who)
    plan = replace(plan, selection=selection) if gate is Gate.SELECT_TOOL else plan
    message = f"Approved {gate}" + (f" ({step.text})" if step else "")
    message += f", {selection}" if selection and gate is Gate.SELECT_TOOL else ""
    if len(approvals) < profile.approvers:
        message += f": {len(approvals)} of {profile.approvers}"
        if question.approvals and not earlier:
            message += f". {listed(question.approvals)} chose differently, and must approve again"
        event = Event(EventKind.NOTICE, who, message)
        return move(plan, event, question=replace(question, approvals=approvals))
    if always:
        plan, message = replace(plan, granted=(*plan.granted, gate)), f"{message} for this plan"
    event = Event(
        EventKind.APPROVED, who, f"{message}, digest {question.digest[:12]}", plan.decision
    )
    return move(plan, event, paused=False, **_through(plan, gate, step))


def deny(plan: Plan, who: str, reason: str) -> Move:
    """Say no to one step. The plan goes on, and the agent reads the reason."""
    step = open_question(plan, "deny a step of").step
    if step is None:
        raise refusal(plan, "deny a step of")
    event = Event(EventKind.DENIED, who, _because(f"Denied {step.text}", reason), plan.decision)
    return move(plan, event, question=None, answered_step=(step, Reply("no", reason)))


def reject(plan: Plan, who: str, reason: str) -> Move:
    """End the plan and keep its diff. At the revert gate, decline to revert."""
    if plan.waiting_on is Gate.REVERT:
        event = Event(EventKind.DENIED, who, _because("Kept the change", reason), plan.decision)
        return move(plan, event, question=None)
    require(plan, plan.question or plan.processing_state is ProcessingState.ERRORED, "reject")
    decision = plan.decision if plan.question else None
    return move(
        plan, Event(EventKind.REJECTED, who, _because("Rejected", reason), decision), **ENDED
    )


def revise(plan: Plan, who: str, feedback: str) -> Move:
    """Send the strategy or the change back with feedback. The agent keeps its work."""
    if plan.fault and not plan.is_terminal and (exhausted := plan.limits.reached(plan.spend)):
        raise exhausted
    require(plan, plan.can_be_revised, "revise")
    return move(
        plan,
        Event(
            EventKind.REVISED, who, f"Revise: {feedback}", plan.decision if plan.question else None
        ),
        processing_state=ProcessingState.QUEUED,
        question=None,
        selection=None,
        fault=None,
        seconds_before_retry=plan.spend.seconds if plan.fault else plan.seconds_before_retry,
        messages=(*plan.messages, *failure_report(plan), Message(feedback, from_person=True)),
    )


def edit_strategy(plan: Plan, who: str, strategy: Strategy, now: float) -> Move:
    """Replace the strategy with the person's own. It needs an approval of its own."""
    open_question(plan, "edit the strategy of", Gate.CREATE_TOOL)
    if plan.agent.is_command:
        plan = replace(plan, agent=replace(plan.agent, command=strategy.summary))
    elif strategy != plan.strategy:  # An edited command is another agent, with its own record.
        plan = replace(plan, strategy_rewritten=True)
    plan = _asking(replace(plan, strategy=strategy), Gate.CREATE_TOOL, now)
    return Move(plan, Event(EventKind.REVISED, who, "Edited the strategy"))


def overrule_checks(plan: Plan, who: str, now: float) -> Move:
    """Bring a change that failed its checks to the Apply gate, where only a person can pass it."""
    stopped = plan.waiting_on is Gate.REPAIR or plan.processing_state is ProcessingState.ERRORED
    require(plan, stopped and plan.failed_checks, "apply")
    plan = replace(plan, processing_state=ProcessingState.COMPLETE, fault=None, decision=None)
    event = Event(EventKind.NOTICE, who, "Overruled the failed checks")
    return Move(_asking(plan, Gate.SELECT_TOOL, now), event)


ENDED: dict[str, Any] = {
    "processing_state": ProcessingState.CANCELLED,
    "owner": None,
    "question": None,
    "paused": False,
    "fault": None,
}


def _asking(plan: Plan, gate: Gate, now: float, step: Step | None = None) -> Plan:
    plan = replace(plan, questions_asked=plan.questions_asked + 1)
    return replace(plan, question=question_at(plan, gate, now, step))


def _through(plan: Plan, gate: Gate, step: Step | None) -> dict[str, Any]:
    if step:
        networked = plan.used_network or step.gate is Gate.USE_NETWORK
        return {"question": None, "answered_step": (step, Reply("yes")), "used_network": networked}
    if gate is Gate.REVERT:
        return {"question": None}
    queued = {"question": None, "fault": None, "processing_state": ProcessingState.QUEUED}
    if gate is Gate.REPAIR:
        messages = (*plan.messages, *failure_report(plan))
        return queued | {"repair_rounds": plan.repair_rounds + 1, "messages": messages}
    return queued | {"phase": Phase.EXECUTE if gate is Gate.CREATE_TOOL else Phase.APPLY}


def failure_report(plan: Plan) -> list[Message]:
    return [
        Message(f"The check `{check.command}` failed. Fix the cause.\n{check.output}", False)
        for check in plan.failed_checks
    ]


def _checks_failed(plan: Plan) -> PlanError:
    return PlanError(
        f"The change of plan {plan.id} failed its checks. Nothing was applied.",
        hint=f"Run `cleveragents retry {plan.id}`, or `apply --skip-checks` to land it anyway.",
    )


def _because(what: str, reason: str) -> str:
    return f"{what}: {reason}" if reason else what
