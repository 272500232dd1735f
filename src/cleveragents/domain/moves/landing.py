"""Moves of Apply and Revert. While either writes, `plan.journal` holds its intent."""

from msgspec.structs import replace

from cleveragents.domain.errors import PlanError
from cleveragents.domain.event import RUNNER, Event, EventKind
from cleveragents.domain.moves import Move, move, require
from cleveragents.domain.moves.gates import question_at
from cleveragents.domain.plan import Fault, Landing, Phase, Plan, ProcessingState
from cleveragents.domain.profile import Gate
from cleveragents.domain.project import Destination
from cleveragents.domain.words import counted


def landed(plan: Plan, landing: Landing) -> Move:
    """The change is in place. The plan stays in hand until its `after_apply` commands end."""
    where = {
        Destination.FILES: "to the checkout",
        Destination.COMMIT: f"as commit {(landing.commit or '')[:10]}",
        Destination.BRANCH: f"on branch {landing.branch}",
    }[landing.to]
    message = f"Applied {counted(len(landing.paths), 'file')} {where}"
    event = Event(EventKind.APPLIED, RUNNER, message if landing.paths else "Nothing to apply")
    return move(plan, event, journal=None, landing=replace(landing, pack=b""))


def rest(plan: Plan, fault: Fault | None = None) -> Move:
    """Leave the plan applied: Apply is over, or a Revert wrote nothing."""
    event = Event(EventKind.COMPLETED, RUNNER, "Done")
    return move(
        plan,
        Event(EventKind.ERRORED, RUNNER, fault.message) if fault else event,
        processing_state=ProcessingState.APPLIED,
        owner=None,
        journal=None,
        fault=fault,
    )


def cut_short(plan: Plan) -> Move:
    """The change is in place and its runner is gone. What it was running is never run again."""
    if not plan.policy.after_apply or (plan.landing and plan.landing.branch):
        return rest(plan)
    return rest(
        plan,
        Fault(
            "The change is in place, but its runner was stopped. "
            "The `after_apply` commands may not have run to the end.",
            f"Run them yourself, or `cleveragents revert {plan.id}`.",
        ),
    )


def return_to_gate(plan: Plan, fault: Fault, now: float) -> Move:
    """Apply wrote nothing. The same change waits at its gate again, with the same digest."""
    return move(
        plan,
        Event(EventKind.ERRORED, RUNNER, fault.message),
        phase=Phase.EXECUTE,
        processing_state=ProcessingState.COMPLETE,
        owner=None,
        journal=None,
        selection=None,
        fault=fault,
        question=question_at(plan, Gate.SELECT_TOOL, now),
    )


def start_revert(plan: Plan, who: str, owner: str) -> Move:
    require(plan, plan.processing_state is ProcessingState.APPLIED, "revert")
    if plan.collected:
        raise PlanError(
            f"The change of plan {plan.id} has been collected, so it cannot be reverted.",
            hint="Undo it with git.",
        )
    return move(
        plan,
        Event(EventKind.STARTED, who, "Revert started"),
        processing_state=ProcessingState.PROCESSING,
        owner=owner,
        question=None,
    )


def reverted(plan: Plan, fault: Fault | None = None) -> Move:
    """A failure that led to the Revert stays on the plan, unless there is a newer one."""
    return move(
        plan,
        Event(EventKind.REVERTED, RUNNER, "Reverted"),
        processing_state=ProcessingState.REVERTED,
        owner=None,
        journal=None,
        fault=fault or plan.fault,
    )
