"""Moves by which a person steers a plan: cancel, retry, pause, and how much it may do unasked."""

from msgspec.structs import asdict, replace

from cleveragents.domain.agent import Limits
from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.moves import Move, move, require
from cleveragents.domain.moves.gates import ENDED, failure_report
from cleveragents.domain.moves.work import not_run
from cleveragents.domain.plan import Phase, Plan, ProcessingState, Proposal
from cleveragents.domain.profile import MANUAL, REVIEW, Autonomy, Gate, ProfileSource


def cancel(plan: Plan, who: str) -> Move:
    require(plan, not plan.is_terminal and not _is_landing(plan), "cancel")
    return move(plan, Event(EventKind.CANCELLED, who, "Cancelled"), **ENDED)


def can_carry_on(plan: Plan, limits: Limits) -> bool:
    """Whether a retry with these limits keeps the agent's work."""
    in_mid_work = plan.waiting_on is Gate.REPAIR or (plan.question and plan.question.step)
    return bool(plan.fault.keeps_work if plan.fault else in_mid_work and limits != plan.limits)


def retry(plan: Plan, who: str, limits: Limits, *, fresh: bool) -> Move:
    """Queue the current phase again. The clock restarts; money, tokens and steps carry over."""
    stopped = not plan.is_terminal and not plan.is_running and plan.phase is not Phase.APPLY
    require(plan, stopped, "retry")
    if exhausted := limits.reached(plan.spend):
        raise exhausted
    if fresh:
        plan = replace(
            plan,
            strategy=None if plan.phase is Phase.STRATEGIZE else plan.strategy,
            messages=tuple(message for message in plan.messages if message.from_person),
            proposal=set_aside(plan),
            repair_rounds=0,
            workspace_claim=None,
        )
    else:
        plan = replace(plan, messages=(*plan.messages, *failure_report(plan)))
    message = "Starting the phase again" if fresh else "Carrying on from where the agent stopped"
    old = asdict(plan.limits)
    changed = [f"{name} {value:g}" for name, value in asdict(limits).items() if value != old[name]]
    return move(
        plan,
        Event(EventKind.RETRIED, who, ", with ".join([message, *changed])),
        processing_state=ProcessingState.QUEUED,
        question=None,
        answered_step=None,
        selection=None,
        fault=None,
        checks=not_run(plan),
        limits=limits,
        restarts=0,
        seconds_before_retry=plan.spend.seconds,
    )


def set_aside(plan: Plan) -> Proposal | None:
    """The plan's change, as one that can still be read and that no later work builds on."""
    return replace(plan.proposal, set_aside=True) if plan.proposal and plan.files else None


def set_autonomy(plan: Plan, who: str, autonomy: Autonomy) -> Move:
    """Change the profile. This moves nothing by itself."""
    require(plan, not plan.is_terminal and not _is_landing(plan), "change the automation of")
    event = Event(EventKind.AUTOMATION, who, f"Profile set to {autonomy.profile.name}")
    return move(plan, event, autonomy=autonomy, before_pause=None, granted=())


def pause(plan: Plan, who: str) -> Move:
    require(plan, not plan.is_terminal and not _is_landing(plan), "pause")
    manual = Autonomy.of(MANUAL, ProfileSource.PLAN).within(plan.profile, "its earlier profile")
    return move(
        plan,
        Event(EventKind.PAUSED, who, "Paused"),
        autonomy=manual,
        before_pause=plan.before_pause or plan.autonomy,
        paused=True,
        granted=(),
    )


def autonomy_on_resume(plan: Plan) -> Autonomy:
    """`review`, but never looser than before the pause. With no pause to undo, nothing changes."""
    if plan.before_pause is None:
        return plan.autonomy
    before = plan.before_pause.profile
    return Autonomy.of(REVIEW, ProfileSource.PLAN).within(before, "its profile before the pause")


def resume(plan: Plan, who: str, autonomy: Autonomy) -> Move:
    require(plan, not plan.is_terminal and not _is_landing(plan), "resume")
    event = Event(EventKind.RESUMED, who, f"Resumed under {autonomy.profile.name}")
    return move(plan, event, autonomy=autonomy, before_pause=None, paused=False)


def _is_landing(plan: Plan) -> bool:
    return plan.phase is Phase.APPLY and plan.is_running
