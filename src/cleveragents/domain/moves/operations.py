"""Moves of Apply and Revert, from the queue to their outcome."""

from msgspec.structs import replace

from cleveragents.domain.errors import listed
from cleveragents.domain.event import RUNNER, Event, EventKind
from cleveragents.domain.fault import Cause, Fault
from cleveragents.domain.moves.gates import question_at
from cleveragents.domain.moves.move import Move
from cleveragents.domain.moves.work import with_revision
from cleveragents.domain.operation import Apply, Intent, Refused, Revert, Written
from cleveragents.domain.permissions import wrong_state
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import Gate
from cleveragents.domain.project import Destination
from cleveragents.domain.revision import CheckRun
from cleveragents.domain.state import (
    AfterApply,
    Applied,
    Errored,
    Operating,
    OperationQueued,
    Phase,
    Reverted,
    State,
    Waiting,
)

DIED = "Its runner died"


def queue_revert(plan: Plan, who: str) -> Move:
    assert isinstance(plan.state, Applied)
    revert = Revert(plan.state.landed, by_person=True, failure=plan.state.failure)
    event = Event(EventKind.NOTICE, who, "Asked to revert")
    return Move(replace(plan, state=OperationQueued(revert)), event)


def start(plan: Plan, owner: str) -> Move:
    if not (isinstance(plan.state, OperationQueued) and plan.is_runnable):
        raise wrong_state(plan, "start the apply phase of")
    operation = plan.state.operation
    name = "Apply" if isinstance(operation, Apply) else "Revert"
    event = Event(EventKind.STARTED, RUNNER, f"{name} started")
    return Move(replace(plan, state=Operating(operation, owner)), event)


def adopt(plan: Plan, owner: str, *, is_new_death: bool) -> Move:
    """Give a dead owner's operation to the one that will settle it."""
    assert isinstance(plan.state, Operating | AfterApply)
    event = Event(EventKind.NOTICE, RUNNER, DIED) if is_new_death else None
    return Move(replace(plan, state=replace(plan.state, owner=owner)), event)


def record_recheck(plan: Plan, run: CheckRun | None) -> Move:
    """Keep the results on what would land. With None, those after Execute hold for it."""
    assert plan.revision
    runs = (*plan.revision.runs[:1], *([run] if run else []))
    return Move(with_revision(plan, replace(plan.revision, runs=runs)))


def record_intent(plan: Plan, intent: Intent | None) -> Move:
    assert isinstance(plan.state, Operating)
    return Move(replace(plan, state=replace(plan.state, intent=intent)))


def applied(plan: Plan, written: Written) -> Move:
    """The change is in place. Its owner keeps the plan only if `after_apply` is still to run."""
    landed, owner = written.result, plan.state.owner
    assert owner
    state: State = Applied(landed, written.fault)
    has_commands = plan.request.policy.after_apply and landed.to is not Destination.BRANCH
    if has_commands and landed.paths and not written.fault:
        state = AfterApply(landed, owner)
    message = f"Applied {landed.described(len(plan.files))}" if landed.paths else "Nothing to apply"
    return Move(replace(plan, state=state), Event(EventKind.APPLIED, RUNNER, message))


def end_after_apply(plan: Plan, failure: Fault | None) -> Move:
    assert isinstance(plan.state, AfterApply)
    event = Event(EventKind.COMPLETED, RUNNER, "Done")
    return Move(
        replace(plan, state=Applied(plan.state.landed, failure, failure)),
        Event(EventKind.ERRORED, RUNNER, failure.message) if failure else event,
    )


def reverted(plan: Plan, written: Written) -> Move:
    """A failure that made the profile revert stays on the plan, unless there is a newer one."""
    revert = plan.state.operation
    assert isinstance(revert, Revert)
    fault = written.fault or (None if revert.by_person else revert.failure)
    event = Event(EventKind.REVERTED, RUNNER, "Reverted")
    return Move(replace(plan, state=Reverted(revert.landed, fault)), event)


def refused(plan: Plan, outcome: Refused, now: float) -> Move:
    """The write does not stand.

    A Revert leaves the plan applied. An Apply goes back to its gate, with the choice that was made
    there, and the same digest unless it now asks about another branch. An unattended plan never
    waits, so it is errored instead.
    """
    operation, state = plan.state.operation, plan.state
    if isinstance(operation, Revert):
        fault = _explained(outcome, "reverted", "Undo it by hand: the plan's diff shows it.")
        if operation.failure:
            fault = replace(fault, message=f"{operation.failure.message}\n{fault.message}")
        state = Applied(operation.landed, fault, operation.failure)
    else:
        assert operation
        fault = _explained(outcome, "applied", "Clear the way and apply again, or retry the plan.")
        if plan.profile.unattended:
            state = Errored(Phase.EXECUTE, fault, True, operation.selection)
        else:
            if fault.cause is Cause.OTHER_BRANCH:  # Nobody who holds the old digest has seen this.
                plan = replace(plan, questions_asked=plan.questions_asked + 1)
            question = question_at(plan, Gate.SELECT_TOOL, now)
            state = Waiting(Phase.EXECUTE, question, fault, operation.selection)
    return Move(replace(plan, state=state), Event(EventKind.ERRORED, RUNNER, fault.message))


def _explained(outcome: Refused, verb: str, way_out_of_conflict: str) -> Fault:
    fault, sentence = outcome.fault, f"Nothing was {verb}."
    if outcome.left:
        sentence = (
            f"Nothing was {verb}, except perhaps in files that were edited meanwhile and so were "
            f"left alone: {listed(outcome.left)}."
        )
    if fault.cause is Cause.CONFLICT and not fault.hint:
        fault = replace(fault, hint=way_out_of_conflict)
    return fault.followed_by(sentence)
