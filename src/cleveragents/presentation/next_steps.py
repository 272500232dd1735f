"""What to offer a person next, out of what they may do, and how a terminal spells it."""

import shlex
from collections.abc import Callable

from msgspec.structs import replace

from cleveragents.domain.errors import CleverAgentsError, LimitError
from cleveragents.domain.fault import Cause, Fault
from cleveragents.domain.operation import Selection
from cleveragents.domain.permissions import Command
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import Gate
from cleveragents.domain.project import Destination
from cleveragents.domain.state import Errored

MOST_PATHS_SPELLED = 4
LIMIT_OPTIONS = {
    "timeout_seconds": "--timeout",
    "max_cost_usd": "--max-cost",
    "max_tokens": "--max-tokens",
    "max_steps": "--max-steps",
    "max_change_mb": "--max-change-mb",
}
FAILED_AFTER_EDITING = (
    "Some codemods fail whenever they edit, or when findings remain. For those, start a plan whose "
    "command ends in `|| true`, and let the checks judge."
)
APPROVALS = {
    Gate.REPAIR: "let the agent repair it",
    Gate.REVERT: "revert the change",
    **dict.fromkeys((Gate.EDIT_FILE, Gate.RUN_COMMAND, Gate.USE_NETWORK), "allow this step"),
}


def offered(plan: Plan, allowed: set[Command]) -> set[Command]:
    """The allowed commands, less those that would not help here or that repeat another."""
    state, paused = plan.state, plan.controls.paused
    at_step = bool(state.question and state.question.step)
    has_conflict = bool(state.fault and state.fault.cause is Cause.CONFLICT)
    unhelpful = {
        # A plain command does not read feedback, and `deny` says the same at a step.
        Command.REVISE: plan.agent.is_plain_command or at_step or has_conflict,
        Command.SKIP_CHECKS: not plan.failed_checks,
        Command.RETRY: not (state.question or state.fault),
        Command.REJECT: not plan.digest_to_answer,
        Command.CANCEL: bool(plan.digest_to_answer),
        Command.PAUSE: paused,
        Command.RESUME: not paused,
        Command.REVERT: not (state.landed and state.landed.paths) or bool(state.question),
        Command.APPLY: state.operation is not None,
    }
    return {command for command in allowed if not unhelpful.get(command)}


def terminal_steps(
    plan: Plan, allowed: set[Command], as_typed: Callable[[str], str]
) -> dict[str, str]:
    """Command lines, each with its meaning. `as_typed` spells a path for the current folder."""
    can, name, gate = offered(plan, allowed), plan.id, plan.waiting_on
    fault = plan.state.fault
    is_readable = bool(plan.files) and not (plan.state.collected or plan.is_under_way)
    steps = [
        (is_readable and not plan.state.landed, f"diff {name}", "read the change"),
        (Command.EXECUTE in can, f"execute {name}", "run this strategy in a workspace"),
        *_ways_to_apply(plan, can, as_typed),
        (
            Command.APPROVE in can and gate in APPROVALS,
            f"approve {name}",
            gate and APPROVALS.get(gate),
        ),
        (Command.ALWAYS in can, f"approve {name} --always", "allow such steps for this whole plan"),
        (Command.DENY in can, f'deny {name} "…"', "refuse, and tell the agent why"),
        (Command.RETRY in can and fault, f"retry {name}{_raised(fault)}", _retry_meaning(fault)),
        (Command.REVISE in can, f'revise {name} "…"', "send it back with feedback"),
        (
            Command.REJECT in can,
            f"reject {name}",
            "keep it" if plan.state.landed else "end the plan",
        ),
        (Command.REVERT in can, f"revert {name}", "take it out again"),
        (Command.RESUME in can, f"resume {name}", "lift the pause" if fault else "go on"),
        (plan.is_under_way, f"log {name} --follow", "watch it"),
        (
            plan.is_runnable and Command.RESUME in allowed,
            f"resume {name}",
            "run it, if nothing has",
        ),
        (Command.CANCEL in can, f"cancel {name}", "stop it" if plan.is_under_way else "give up"),
    ]
    lines = {line: meaning or "" for is_offered, line, meaning in steps if is_offered}
    return lines or {f"log {name}": "see what happened"}


def terminal_hint(cause: CleverAgentsError | Fault) -> str | None:
    """The remedy as the command line gives it, with the option that it takes."""
    if isinstance(cause, LimitError | Fault) and cause.limit:
        return f"{cause.hint} For example: `cleveragents retry{_raised(cause)}`."
    return cause.terminal_hint or cause.hint


def plan_hint_for_terminal(plan: Plan) -> str | None:
    return (plan.state.fault and terminal_hint(plan.state.fault)) or plan_hint(plan)


def plan_hint(plan: Plan) -> str | None:
    """The remedy for the plan's fault, in words that suit any face."""
    if not (fault := plan.state.fault):
        return None
    stopped_early = isinstance(plan.state, Errored) and fault.cause is Cause.OTHER
    has_work = plan.revision and plan.revision.is_work and plan.revision.status == "partial"
    after_editing = stopped_early and plan.agent.is_plain_command and has_work
    return fault.hint or (FAILED_AFTER_EDITING if after_editing else None)


def _ways_to_apply(
    plan: Plan, can: set[Command], as_typed: Callable[[str], str]
) -> list[tuple[bool, str, str]]:
    """Whether each is offered, its command line, and its meaning."""
    question, fault, may_apply = plan.state.question, plan.state.fault, Command.APPLY in can
    chosen = plan.state.chosen or Selection()
    if question and question.approvals and _can_be_spelled(question.selection):
        chosen = question.selection  # Any other choice would start the count again.

    def line(selection: Selection) -> str:
        return " ".join([f"apply {plan.id}", *_options(selection, as_typed)])

    what = "the chosen part" if chosen.is_partial else "it"
    commits = (chosen.to or plan.request.policy.apply_to) is not Destination.FILES
    files_may_do = (
        commits
        and bool(fault and fault.cause in (Cause.CONFLICT, Cause.CHECKS) and plan.state.chosen)
        and not plan.project.is_remote
    )
    to_files = replace(chosen, to=Destination.FILES)
    return [
        (may_apply, line(chosen), f"land {what}"),
        (may_apply and files_may_do, line(to_files), f"land {what} uncommitted"),
        (Command.SKIP_CHECKS in can, f"{line(chosen)} --skip-checks", f"land {what} anyway"),
        (may_apply and chosen.is_partial, line(Selection(chosen.to, (".",))), "land all"),
    ]


def _options(chosen: Selection, as_typed: Callable[[str], str]) -> list[str]:
    """A choice that options cannot spell is left out, since the plan remembers it."""
    paths = chosen.only if _can_be_spelled(chosen) else ()
    only = [f"--only {shlex.quote(as_typed(path))}" for path in paths]
    return [*only, *([f"--to {chosen.to}"] if chosen.to else [])]


def _can_be_spelled(chosen: Selection) -> bool:
    return not chosen.hunks and len(chosen.only) <= MOST_PATHS_SPELLED


def _raised(cause: LimitError | Fault | None) -> str:
    if cause is None or cause.limit is None:
        return ""
    return f" {LIMIT_OPTIONS[cause.limit[0]]} {cause.limit[1]:.12g}"


def _retry_meaning(fault: Fault | None) -> str:
    return "carry on" if fault and fault.keeps_work else "redo the work on today's files"
