"""Which buttons a plan's page shows. The moves themselves say what the plan's state allows."""

from collections.abc import Callable

from cleveragents.domain.access import Caller
from cleveragents.domain.errors import CleverAgentsError
from cleveragents.domain.moves import control, gates, landing
from cleveragents.domain.plan import Plan, Selection
from cleveragents.domain.profile import AutomationProfile, Gate


def choices(plan: Plan, profile: AutomationProfile, caller: Caller) -> set[str]:
    """The names of the moves to offer. Each is checked again, by its service, when it is made."""
    if not caller.may_answer:
        return set()
    who, idle = caller.name, not plan.digest_to_answer
    moves: dict[str, Callable[[], object]] = {
        "approve": lambda: gates.approve(plan, who, profile, selection=_as_approved(plan)),
        "deny": lambda: gates.deny(plan, who, ""),
        "reject": lambda: not idle and gates.reject(plan, who, ""),
        "revise": lambda: not (idle or plan.agent.is_plain_command) and gates.revise(plan, who, ""),
        "edit": lambda: (
            plan.waiting_on is Gate.CREATE_TOOL and (caller.is_admin or not plan.agent.is_command)
        ),
        "overrule": lambda: caller.is_admin and plan.failed_checks and not (idle or plan.landing),
        "retry": lambda: (plan.question or plan.fault) and not (plan.landing or plan.is_running),
        "cancel": lambda: idle and control.cancel(plan, who),
        "pause": lambda: not plan.paused and control.pause(plan, who),
        "resume": lambda: plan.paused and control.resume(plan, who, plan.autonomy),
        "automation": lambda: control.set_autonomy(plan, who, plan.autonomy),
        "revert": lambda: (
            idle and plan.landing and plan.landing.paths and landing.start_revert(plan, who, "")
        ),
    }
    return {name for name, move in moves.items() if _is_possible(move)}


def _as_approved(plan: Plan) -> Selection | None:
    return None if plan.failed_checks else plan.selection


def _is_possible(move: Callable[[], object]) -> bool:
    try:
        return bool(move())
    except CleverAgentsError:
        return False
