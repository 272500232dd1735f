"""Moves by which a person steers a plan: cancel, retry, pause, and how much it may do unasked."""

from msgspec.structs import asdict, replace

from cleveragents.domain.agent import Limits
from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.moves import gates
from cleveragents.domain.moves.move import Move
from cleveragents.domain.moves.work import with_revision
from cleveragents.domain.operation import Apply
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import MANUAL, REVIEW, Autonomy, Gate, ProfileSource
from cleveragents.domain.state import Ended, Phase, Queued, Waiting


def cancel(plan: Plan, who: str) -> Move:
    return Move(gates.ended(plan), Event(EventKind.CANCELLED, who, "Cancelled"))


def can_carry_on(plan: Plan, limits: Limits) -> bool:
    """Whether a retry with these limits keeps the agent's work."""
    question, fault = plan.state.question, plan.state.fault
    in_mid_work = question is not None and (question.gate is Gate.REPAIR or bool(question.step))
    return fault.keeps_work if fault else in_mid_work and limits != plan.controls.limits


def retry(plan: Plan, who: str, limits: Limits, *, fresh: bool) -> Move:
    """Queue the current phase again. The clock restarts; money, tokens and steps carry over."""
    if exhausted := limits.reached(plan.spend):
        raise exhausted
    work = replace(
        plan.work,
        messages=gates.with_failed_checks(plan),
        answered_step=None,
        restarts=0,
        retried_at=plan.updated_at,
        seconds_before_retry=plan.spend.seconds,
    )
    if fresh:
        plan = set_aside(plan)
        work = replace(
            work,
            strategy=None if plan.phase is Phase.STRATEGIZE else plan.strategy,
            messages=tuple(message for message in work.messages if message.from_person),
            repair_rounds=0,
            workspace_claim=None,
        )
    message = "Starting the phase again" if fresh else "Carrying on from where the agent stopped"
    old = asdict(plan.controls.limits)
    changed = [f"{name} {value:g}" for name, value in asdict(limits).items() if value != old[name]]
    controls = replace(plan.controls, limits=limits)
    return Move(
        replace(plan, state=Queued(plan.phase), controls=controls, work=work),
        Event(EventKind.RETRIED, who, ", with ".join([message, *changed])),
    )


def set_aside(plan: Plan) -> Plan:
    """The plan, with its change as one that can still be read and that no later work builds on."""
    return (
        with_revision(plan, replace(plan.revision, status="set_aside")) if plan.revision else plan
    )


def set_autonomy(plan: Plan, who: str, autonomy: Autonomy) -> Move:
    """Change the profile. This moves nothing by itself."""
    controls = replace(plan.controls, autonomy=autonomy, before_pause=None, granted=())
    event = Event(EventKind.AUTOMATION, who, f"Profile set to {autonomy.profile.name}")
    return Move(replace(plan, controls=controls), event)


def pause(plan: Plan, who: str, now: float) -> Move:
    """Ask at every gate from now on. An Apply that has written nothing goes back to its gate."""
    manual = Autonomy.of(MANUAL, ProfileSource.PLAN).within(plan.profile, "its earlier profile")
    before = plan.controls.before_pause or plan.controls.autonomy
    controls = replace(plan.controls, autonomy=manual, before_pause=before, paused=True, granted=())
    if isinstance(apply := plan.state.operation, Apply):
        question = gates.question_at(plan, Gate.SELECT_TOOL, now)
        plan = replace(plan, state=Waiting(Phase.EXECUTE, question, chosen=apply.selection))
    return Move(replace(plan, controls=controls), Event(EventKind.PAUSED, who, "Paused"))


def autonomy_on_resume(plan: Plan) -> Autonomy:
    """`review`, but never looser than before the pause. With no pause to undo, nothing changes."""
    if plan.controls.before_pause is None:
        return plan.controls.autonomy
    before = plan.controls.before_pause.profile
    return Autonomy.of(REVIEW, ProfileSource.PLAN).within(before, "its profile before the pause")


def resume(plan: Plan, who: str, autonomy: Autonomy) -> Move:
    controls = replace(plan.controls, autonomy=autonomy, before_pause=None, paused=False)
    event = Event(EventKind.RESUMED, who, f"Resumed under {autonomy.profile.name}")
    return Move(replace(plan, controls=controls), event)


def collect(plan: Plan) -> Move:
    """The bytes of an ended plan's change are being deleted."""
    assert isinstance(plan.state, Ended)
    return Move(replace(plan, state=replace(plan.state, collected=True)))
