"""What becomes of a plan whose owner died: its phase starts again, or a person is told why not."""

from msgspec.structs import replace

from cleveragents.domain.event import RUNNER, Event, EventKind
from cleveragents.domain.fault import Fault
from cleveragents.domain.moves import control
from cleveragents.domain.moves.move import Move
from cleveragents.domain.operation import Operation
from cleveragents.domain.plan import Plan
from cleveragents.domain.state import Errored, OperationQueued

MOST_RESTARTS = 5


def restart_phase(failed: Plan) -> Move:
    """Start again a worker's phase that has just been failed, if that is safe."""
    if reason := _why_not_again(failed):
        # The agent's edits are on the dead worker's disk, so a retry cannot carry on from them.
        fault = Fault(f"{failed.error} {reason}", "Read the plan's log, then retry it.")
        plan = replace(control.set_aside(failed), state=Errored(failed.phase, fault))
        return Move(plan, Event(EventKind.NOTICE, RUNNER, reason))
    again = control.retry(failed, RUNNER, failed.controls.limits, fresh=True).plan
    return _restarted(again, failed.work.restarts + 1)


def may_restart(plan: Plan) -> bool:
    return plan.work.restarts < MOST_RESTARTS


def restart_operation(plan: Plan, operation: Operation) -> Move:
    """Queue again an operation that left nothing behind. Its approval still holds."""
    return _restarted(replace(plan, state=OperationQueued(operation)), plan.work.restarts + 1)


def _restarted(plan: Plan, restarts: int) -> Move:
    message = f"Starting {plan.phase.capitalize()} again ({restarts} of {MOST_RESTARTS})"
    work = replace(plan.work, restarts=restarts)
    return Move(replace(plan, work=work), Event(EventKind.RETRIED, RUNNER, message))


def _why_not_again(plan: Plan) -> str | None:
    if not may_restart(plan):
        return f"It has already been started again {MOST_RESTARTS} times."
    if exhausted := plan.controls.limits.reached(plan.spend):
        return exhausted.message
    something_ran = plan.work.confined is not None
    if something_ran and (plan.had_network or plan.endpoints or not plan.work.confined):
        return "Its commands could use the network, so what they did is unknown and not repeated."
    return None
