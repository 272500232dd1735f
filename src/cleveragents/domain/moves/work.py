"""Moves made by whoever runs a phase."""

from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import PlanError
from cleveragents.domain.event import RUNNER, Event, EventKind
from cleveragents.domain.moves import Move, move, require
from cleveragents.domain.plan import Check, Fault, Phase, Plan, ProcessingState
from cleveragents.domain.words import counted


def start(plan: Plan, phase: Phase, owner: str) -> Move:
    if plan.paused:
        raise PlanError(f"Plan {plan.id} is paused.", hint=f"Run `cleveragents resume {plan.id}`.")
    require(plan, plan.is_runnable and plan.phase is phase, f"start the {phase} phase of")
    return move(
        plan,
        Event(EventKind.STARTED, RUNNER, f"{phase.capitalize()} started"),
        processing_state=ProcessingState.PROCESSING,
        owner=owner,
        fault=None,
        checks=plan.checks if phase is Phase.APPLY else not_run(plan),
    )


def complete_strategize(plan: Plan, strategy: Strategy) -> Move:
    return move(
        plan,
        Event(EventKind.COMPLETED, RUNNER, "The strategy is ready"),
        processing_state=ProcessingState.COMPLETE,
        owner=None,
        answered_step=None,
        strategy=strategy,
        strategy_rewritten=False,
    )


def complete_execute(plan: Plan) -> Move:
    changed = f"{counted(len(plan.files), 'file')} changed"
    return move(
        plan,
        Event(EventKind.COMPLETED, RUNNER, changed if plan.checks else f"{changed}, unchecked"),
        processing_state=ProcessingState.COMPLETE,
        owner=None,
        answered_step=None,
        workspace_claim=None,
    )


def await_repair(plan: Plan) -> Move:
    left = counted(plan.limits.repair_rounds - plan.repair_rounds, "repair round")
    return move(
        plan,
        Event(EventKind.NOTICE, RUNNER, f"The checks failed, with {left} left"),
        processing_state=ProcessingState.QUEUED,
        owner=None,
        answered_step=None,
    )


def suspend(plan: Plan) -> Move:
    """The agent stopped between steps. The plan needs no process until it can go on."""
    return move(
        plan,
        Event(EventKind.SUSPENDED, RUNNER, "The agent stopped and its work is kept"),
        processing_state=ProcessingState.QUEUED,
        owner=None,
    )


def fail(plan: Plan, fault: Fault) -> Move:
    require(plan, not plan.is_terminal, "fail")
    return move(
        plan,
        Event(EventKind.ERRORED, RUNNER, fault.message),
        processing_state=ProcessingState.ERRORED,
        owner=None,
        question=None,
        fault=fault,
    )


def not_run(plan: Plan) -> tuple[Check, ...]:
    return tuple(Check(check.command, check.folder) for check in plan.checks)
