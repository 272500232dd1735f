"""What a caller may do with a plan.

`allowed` is the whole rule. The service enforces it through `require`, and every face shows it.
"""

from enum import StrEnum

from cleveragents.domain.access import Caller, admins_only
from cleveragents.domain.errors import CleverAgentsError, ForbiddenError, PlanError
from cleveragents.domain.gate import Question
from cleveragents.domain.operation import Apply, Revert
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import AutomationProfile, Gate
from cleveragents.domain.state import (
    Applied,
    Errored,
    Operating,
    OperationQueued,
    Queued,
    Running,
    Waiting,
)


class Command(StrEnum):
    """A command that moves a plan. The last three are a command with one of its options."""

    EXECUTE = "execute"
    APPLY = "apply"
    APPROVE = "approve"
    REJECT = "reject"
    REVISE = "revise"
    DENY = "deny"
    RETRY = "retry"
    REVERT = "revert"
    CANCEL = "cancel"
    PAUSE = "pause"
    RESUME = "resume"
    SET_AUTOMATION = "set-automation"
    EDIT_STRATEGY = "edit"
    SKIP_CHECKS = "skip_checks"
    ALWAYS = "always"


OPTIONS = {Command.EDIT_STRATEGY, Command.SKIP_CHECKS, Command.ALWAYS}
_APPROVALS = {Command.EXECUTE, Command.APPLY, Command.APPROVE, Command.SKIP_CHECKS, Command.ALWAYS}
_STEERING = {Command.CANCEL, Command.PAUSE, Command.RESUME, Command.SET_AUTOMATION}
_VERBS = {
    Command.DENY: "deny a step of",
    Command.SET_AUTOMATION: "change the profile of",
    Command.EDIT_STRATEGY: "edit the strategy of",
    Command.SKIP_CHECKS: "skip the checks of",
    Command.ALWAYS: "open a gate for the rest of",
}


def allowed(plan: Plan, caller: Caller, profile: AutomationProfile) -> set[Command]:
    """The commands that would succeed. `profile` is the one in force, which says who approves."""
    if not caller.may_answer:
        return set()
    commands = possible(plan) - _beyond_role(plan, caller)
    has_approved = plan.state.question and caller.name in plan.state.question.approvals
    is_barred = has_approved or _is_barred_author(plan, caller, profile)
    return commands - _APPROVALS if is_barred else commands


def possible(plan: Plan) -> set[Command]:
    """The commands that the plan's state allows, whoever gives them."""
    match plan.state:
        case Queued():
            return _STEERING | {Command.RETRY}
        case Running(question=question):
            return _STEERING | (_answers(plan, question) if question else set())
        case Waiting(question=question):
            return _STEERING | {Command.RETRY} | _answers(plan, question)
        case Errored() as errored:
            return _STEERING | {Command.RETRY, Command.REJECT} | _ways_on(plan, errored)
        case OperationQueued(operation=Apply()):
            return _STEERING | {Command.APPLY}
        case OperationQueued(operation=Revert()):
            return {Command.REVERT, Command.RESUME}
        case Operating(operation=Apply(), intent=None):
            return set(_STEERING)
        case Applied(collected=False, question=question):
            return {Command.REVERT} | ({Command.APPROVE, Command.REJECT} if question else set())
    return set()


def require(plan: Plan, caller: Caller, profile: AutomationProfile, command: Command) -> None:
    if command not in allowed(plan, caller, profile):
        raise _refusal(plan, caller, profile, command)


def wrong_state(plan: Plan, verb: str) -> PlanError:
    """The error for something that the plan's state does not allow."""
    if plan.waiting_on:
        state = f"waiting at the {plan.waiting_on} gate"
    elif plan.is_terminal:
        state = f"already {plan.processing_state}"
    else:
        state = f"{plan.processing_state} in the {plan.phase} phase"
    return PlanError(
        f"Cannot {verb} plan {plan.id}: it is {state}.",
        terminal_hint=f"Run `cleveragents show {plan.id}` to see what it can do next.",
    )


def _answers(plan: Plan, question: Question) -> set[Command]:
    answers = {Command.APPROVE, Command.REJECT, Command.REVISE}
    if question.step:
        return answers | {Command.DENY} | ({Command.ALWAYS} if question.may_grant else set())
    if question.gate is Gate.CREATE_TOOL:
        return answers | {Command.EXECUTE, Command.EDIT_STRATEGY}
    if question.gate is Gate.REPAIR:
        return answers | {Command.SKIP_CHECKS}
    if _failed_its_checks(plan):
        return answers - {Command.APPROVE} | {Command.SKIP_CHECKS}
    return answers | {Command.APPLY, Command.SKIP_CHECKS}


def _ways_on(plan: Plan, errored: Errored) -> set[Command]:
    commands = set()
    if errored.at_apply or _failed_its_checks(plan):
        commands |= {Command.SKIP_CHECKS, Command.REVISE}
    if errored.at_apply and not _failed_its_checks(plan):
        commands |= {Command.APPLY, Command.APPROVE}
    has_work = plan.revision is not None and plan.revision.is_work
    if plan.agent.abilities.resumes and (errored.fault.keeps_work or has_work):
        commands.add(Command.REVISE)
    return commands - {Command.REVISE} if _is_exhausted(plan) else commands


def _beyond_role(plan: Plan, caller: Caller) -> set[Command]:
    if caller.is_admin:
        return set()
    commands = {Command.SKIP_CHECKS, Command.ALWAYS}
    if plan.agent.fixed_strategy:  # To edit it is to choose a command to run.
        commands.add(Command.EDIT_STRATEGY)
    if _is_exhausted(plan):  # It needs a higher limit.
        commands.add(Command.RETRY)
    return commands


def _is_barred_author(plan: Plan, caller: Caller, profile: AutomationProfile) -> bool:
    return caller.name == plan.request.author and not profile.author_may_approve


def _failed_its_checks(plan: Plan) -> bool:
    return plan.revision is not None and plan.revision.failed_in_execute


def _is_exhausted(plan: Plan) -> bool:
    return plan.controls.limits.reached(plan.spend) is not None


def _refusal(
    plan: Plan, caller: Caller, profile: AutomationProfile, command: Command
) -> CleverAgentsError:
    """Why a command is not allowed. This only explains: it decides nothing."""
    verb = _VERBS.get(command, command.value)
    if not caller.may_answer:
        return ForbiddenError(f"A viewer may not {verb} a plan.", hint="Ask an approver.")
    if command in _beyond_role(plan, caller):
        raising = "raise a limit of" if command is Command.RETRY else verb
        return admins_only(f"{raising} this plan")
    if command not in possible(plan):
        return _impossible(plan, command) or wrong_state(plan, verb)
    if _is_barred_author(plan, caller, profile):
        return PlanError(
            f"Profile {profile.name} does not let a plan's author approve it.",
            hint="Ask someone else to approve.",
        )
    return PlanError(f"{caller.name} has already approved this.", hint="Ask another approver.")


def _impossible(plan: Plan, command: Command) -> CleverAgentsError | None:
    """A better reason than the plan's state, if there is one."""
    question = plan.state.question
    if command is Command.REVERT and plan.state.collected:
        return PlanError(
            f"The change of plan {plan.id} has been collected, so it cannot be reverted.",
            hint="Undo it with git.",
        )
    if command is Command.ALWAYS and question:
        why = (
            "With no sandbox, every command asks" if question.step else "This gate is not a step's"
        )
        return PlanError(f"{why}, so it cannot be approved for the rest of the plan.")
    if command in (Command.APPLY, Command.APPROVE) and Command.SKIP_CHECKS in possible(plan):
        if not _failed_its_checks(plan):
            return None
        return PlanError(
            f"The change of plan {plan.id} failed its checks. Nothing was applied.",
            hint="Retry the plan, or skip the checks to land it anyway.",
            terminal_hint=f"Run `cleveragents retry {plan.id}`, or "
            "`apply --skip-checks` to land it anyway.",
        )
    if command is Command.REVISE and isinstance(plan.state, Errored):
        return plan.controls.limits.reached(plan.spend)
    return None
