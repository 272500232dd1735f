"""What becomes of a plan whose worker died: its phase starts again, or a person is told why not."""

from msgspec.structs import replace

from cleveragents.domain.event import RUNNER, Event, EventKind
from cleveragents.domain.moves import Move, control, move
from cleveragents.domain.plan import Fault, Phase, Plan, ProcessingState

MOST_RESTARTS = 5


def after(cut_short: Plan, failed: Plan) -> Move:
    """`cut_short` is the plan as its worker left it, and `failed` as recovery did."""
    if reason := why_not_again(cut_short):
        # The agent's edits are on the dead worker's disk, so a retry cannot carry on from them.
        fault = Fault(f"{failed.error} {reason}", "Look at `cleveragents log`, then `retry`.")
        proposal = failed.proposal if cut_short.phase is Phase.APPLY else control.set_aside(failed)
        return move(failed, Event(EventKind.NOTICE, RUNNER, reason), fault=fault, proposal=proposal)
    restarts = cut_short.restarts + 1
    message = f"Starting {cut_short.phase.capitalize()} again ({restarts} of {MOST_RESTARTS})"
    event = Event(EventKind.RETRIED, RUNNER, message)
    if cut_short.phase is Phase.APPLY:  # Its approval was for this same change and selection.
        again = replace(
            cut_short, processing_state=ProcessingState.QUEUED, owner=None, journal=None
        )
    else:
        again = control.retry(failed, RUNNER, failed.limits, fresh=True).plan
    return move(again, event, restarts=restarts)


def why_not_again(plan: Plan) -> str | None:
    if plan.restarts >= MOST_RESTARTS:
        return f"It has already been started again {MOST_RESTARTS} times."
    if plan.phase is Phase.APPLY:
        return None
    if exhausted := plan.limits.reached(plan.spend):
        return exhausted.message
    if _may_have_reached_outside(plan):
        return "Its commands could use the network, so what they did is unknown and not repeated."
    return None


def _may_have_reached_outside(plan: Plan) -> bool:
    nothing_ran = plan.confined is None
    return not nothing_ran and (plan.had_network or not plan.confined)
