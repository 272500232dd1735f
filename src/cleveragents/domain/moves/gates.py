"""Moves at a gate: the profile's decision, and a person's answer.

`_through` is the only way past a gate. It is reached by a decision that passes, or by enough
approvals of the open question.
"""

import hashlib

import msgspec
from msgspec.structs import replace

from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import StaleError, listed
from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.fault import Fault
from cleveragents.domain.gate import Decision, Question, Reply, Step
from cleveragents.domain.moves.move import Move
from cleveragents.domain.moves.work import keep_answer
from cleveragents.domain.operation import Apply, Revert, Selection
from cleveragents.domain.plan import Message, Plan
from cleveragents.domain.profile import Autonomy, Gate
from cleveragents.domain.revision import Check
from cleveragents.domain.state import (
    Applied,
    Cancelled,
    Errored,
    OperationQueued,
    Phase,
    Queued,
    Running,
    State,
    Waiting,
)

_CHOOSE_ANOTHER_PROFILE = "Give the plan a profile that waits, then retry it."


def decide(
    plan: Plan, autonomy: Autonomy, decision: Decision, now: float, step: Step | None = None
) -> Move:
    """Act on the decision of the profile in force: pass, ask, or, with nobody to ask, refuse."""
    plan = replace(plan, decision=decision, controls=replace(plan.controls, autonomy=autonomy))
    gate, rule = decision.gate, f"profile {plan.automation_profile}"
    about = f"{gate} ({step.text})" if step else str(gate)
    if decision.passes:
        event = Event(EventKind.PASSED, rule, f"Passed {about}: {decision.reason}", decision)
        choice = replace(plan.state.chosen or Selection(), skip_checks=False)
        return Move(_through(plan, gate, step, Apply(choice, False, plan.request.branch)), event)
    if plan.profile.unattended and gate is not Gate.REVERT:
        refused = f"The {about} gate is closed and {rule} does not wait: {decision.reason}."
        event = Event(EventKind.REFUSED, rule, refused, decision)
        if step:
            return Move(keep_answer(plan, (step, Reply("no", refused))).plan, event)
        at_apply = gate is Gate.SELECT_TOOL
        hint = "Read the change, and apply it yourself." if at_apply else _CHOOSE_ANOTHER_PROFILE
        return Move(replace(plan, state=Errored(plan.phase, Fault(refused, hint), at_apply)), event)
    event = Event(EventKind.ASKED, rule, f"Waiting at {about}: {decision.reason}", decision)
    return Move(_ask(plan, gate, now, step, may_grant=decision.may_grant), event)


def question_at(plan: Plan, gate: Gate, now: float, step: Step | None = None) -> Question:
    """The digest covers what is shown, and the occasion, so that a late duplicate is stale."""
    change = plan.revision and plan.revision.digest
    shown = (plan.id, plan.questions_asked, gate, step, plan.strategy, plan.work.messages, change)
    return Question(gate, hashlib.sha256(msgspec.json.encode(shown)).hexdigest(), now, step)


def require_seen(plan: Plan, digest: str | None) -> None:
    """Refuse an answer that names any question but the open one."""
    if digest is not None and digest != plan.digest_to_answer:
        raise StaleError(
            f"Plan {plan.id} has moved on from what you saw. Your answer was not used.",
            terminal_hint=f"Run `cleveragents show {plan.id}` and answer again.",
        )


def approve(plan: Plan, who: str, approvers: int, apply: Apply, *, always: bool = False) -> Move:
    """Add one approval, of the `approvers` that open the gate. `apply` counts at the Apply gate."""
    question = plan.state.question
    assert question
    gate, step = question.gate, question.step
    selection = apply.selection if gate is Gate.SELECT_TOOL else Selection()
    # Approvals of a different selection are approvals of different content.
    earlier = question.approvals if selection == question.selection else ()
    approvals = (*earlier, who)
    message = f"Approved {gate}" + (f" ({step.text})" if step else "")
    message += f", {selection}" if selection != Selection() else ""
    if len(approvals) < approvers:
        message += f": {len(approvals)} of {approvers}"
        if others := [name for name in question.approvals if name not in approvals]:
            message += f". {listed(others)} chose differently, and must approve again"
        question = replace(question, approvals=approvals, selection=selection)
        return Move(_with_question(plan, question), Event(EventKind.NOTICE, who, message))
    granted = (*plan.controls.granted, gate) if always else plan.controls.granted
    plan = replace(plan, controls=replace(plan.controls, paused=False, granted=granted))
    message += f"{' for this plan' if always else ''}, digest {question.digest[:12]}"
    event = Event(EventKind.APPROVED, who, message, plan.decision)
    return Move(_through(plan, gate, step, apply), event)


def deny(plan: Plan, who: str, reason: str) -> Move:
    """Say no to one step. The plan goes on, and the agent reads the reason."""
    step = plan.state.question and plan.state.question.step
    assert step
    event = Event(EventKind.DENIED, who, _because(f"Denied {step.text}", reason), plan.decision)
    return Move(_answer_step(plan, step, Reply("no", reason)), event)


def reject(plan: Plan, who: str, reason: str) -> Move:
    """End the plan and keep its diff. At the revert gate, decline to revert."""
    if isinstance(plan.state, Applied):
        event = Event(EventKind.DENIED, who, _because("Kept the change", reason), plan.decision)
        return Move(replace(plan, state=replace(plan.state, question=None)), event)
    decision = plan.decision if plan.state.question else None
    return Move(ended(plan), Event(EventKind.REJECTED, who, _because("Rejected", reason), decision))


def revise(plan: Plan, who: str, feedback: str) -> Move:
    """Send the strategy or the change back with feedback. The agent keeps its work."""
    if plan.state.question and plan.state.question.step:
        return deny(plan, who, feedback)
    messages = (*with_failed_checks(plan), Message(feedback, from_person=True))
    work = replace(plan.work, messages=messages)
    if plan.state.fault:
        work = replace(work, seconds_before_retry=plan.spend.seconds)
    decision = plan.decision if plan.state.question else None
    return Move(
        replace(plan, state=Queued(plan.phase), work=work),
        Event(EventKind.REVISED, who, f"Revise: {feedback}", decision),
    )


def edit_strategy(plan: Plan, who: str, strategy: Strategy, now: float) -> Move:
    """Replace the strategy with the person's own. It needs an approval of its own."""
    work = replace(plan.work, strategy=strategy)
    if plan.agent.fixed_strategy:  # An edited command is another agent, with its own record.
        work = replace(work, edited_command=strategy.summary)
    elif strategy != plan.strategy:
        work = replace(work, strategy_rewritten=True)
    asking = _ask(replace(plan, work=work), Gate.CREATE_TOOL, now)
    return Move(asking, Event(EventKind.REVISED, who, "Edited the strategy"))


def bring_to_apply(plan: Plan, who: str, now: float) -> Move:
    """Bring a change that stopped short of the Apply gate to it, for a person to pass."""
    overruled = plan.revision is not None and plan.revision.failed_in_execute
    return Move(
        _ask(replace(plan, decision=None) if overruled else plan, Gate.SELECT_TOOL, now),
        Event(EventKind.NOTICE, who, "Overruled the failed checks") if overruled else None,
    )


def ended(plan: Plan) -> Plan:
    return replace(plan, state=Cancelled(plan.phase), controls=replace(plan.controls, paused=False))


def with_failed_checks(plan: Plan) -> tuple[Message, ...]:
    """All that the agent has been told, followed by what each failed check printed."""
    reports = (Message(_failure_report(check), from_person=False) for check in plan.failed_checks)
    return (*plan.work.messages, *reports)


def _failure_report(check: Check) -> str:
    before = " It fails without your change too." if check.passed_before is False else ""
    return f"The check `{check.command}` failed.{before} Fix the cause.\n{check.output}"


def _ask(
    plan: Plan, gate: Gate, now: float, step: Step | None = None, *, may_grant: bool = True
) -> Plan:
    plan = replace(plan, questions_asked=plan.questions_asked + 1)
    return _with_question(plan, replace(question_at(plan, gate, now, step), may_grant=may_grant))


def _with_question(plan: Plan, question: Question) -> Plan:
    """An agent at a step keeps its owner for now. At any other gate the plan needs no process."""
    state = plan.state
    if isinstance(state, Applied | Waiting) or (isinstance(state, Running) and question.step):
        return replace(plan, state=replace(state, question=question))
    failed_apply = state.fault if state.chosen else None
    return replace(plan, state=Waiting(plan.phase, question, failed_apply, state.chosen))


def _through(plan: Plan, gate: Gate, step: Step | None, apply: Apply) -> Plan:
    if step:
        networked = plan.work.used_network or step.gate is Gate.USE_NETWORK
        plan = replace(plan, work=replace(plan.work, used_network=networked))
        return _answer_step(plan, step, Reply("yes"))
    if isinstance(applied := plan.state, Applied):
        revert = Revert(applied.landed, apply.by_person, applied.failure)
        return replace(plan, state=OperationQueued(revert))
    if gate is Gate.SELECT_TOOL:
        return replace(plan, state=OperationQueued(apply))
    if gate is Gate.REPAIR:
        rounds, messages = plan.work.repair_rounds + 1, with_failed_checks(plan)
        plan = replace(plan, work=replace(plan.work, repair_rounds=rounds, messages=messages))
    return replace(plan, state=Queued(Phase.EXECUTE))


def _answer_step(plan: Plan, step: Step, reply: Reply) -> Plan:
    owner = plan.state.owner
    state: State = Running(plan.phase, owner) if owner else Queued(plan.phase)
    return keep_answer(replace(plan, state=state), (step, reply)).plan


def _because(what: str, reason: str) -> str:
    return f"{what}: {reason}" if reason else what
