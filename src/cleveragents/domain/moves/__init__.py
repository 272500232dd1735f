"""Every way in which a plan can change.

A move is a pure function of a plan. It returns the next plan with the event that says why, or
raises `PlanError`.
"""

from typing import Any, NamedTuple

from msgspec.structs import replace

from cleveragents.domain.errors import PlanError
from cleveragents.domain.event import Event
from cleveragents.domain.plan import Plan


class Move(NamedTuple):
    plan: Plan
    event: Event


def move(plan: Plan, event: Event, **changes: Any) -> Move:
    return Move(replace(plan, **changes), event)


def refusal(plan: Plan, verb: str) -> PlanError:
    """The error for a move that the plan's state does not allow."""
    if plan.waiting_on:
        state = f"waiting at the {plan.waiting_on} gate"
    elif plan.is_terminal:
        state = f"already {plan.processing_state}"
    else:
        state = f"{plan.processing_state} in the {plan.phase} phase"
    return PlanError(
        f"Cannot {verb} plan {plan.id}: it is {state}.",
        hint=f"Run `cleveragents show {plan.id}` to see what it can do next.",
    )


def require(plan: Plan, allowed: object, verb: str) -> None:
    if not allowed:
        raise refusal(plan, verb)
