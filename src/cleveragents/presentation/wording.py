"""The words for a plan's state and its change, wherever they are shown."""

from typing import Literal

from cleveragents.domain.change import FileSummary
from cleveragents.domain.errors import listed
from cleveragents.domain.formatting import counted
from cleveragents.domain.operation import Landed, Revert
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import Gate
from cleveragents.domain.project import Destination
from cleveragents.domain.revision import Check
from cleveragents.domain.state import Applied, Errored, Phase, Waiting

Tone = Literal["good", "bad", "warn", "dim", "busy"]

PHASES_UNDER_WAY = {
    Phase.STRATEGIZE: "strategizing",
    Phase.EXECUTE: "executing",
    Phase.APPLY: "applying",
}
GATE_SUBJECTS = {
    Gate.CREATE_TOOL: "strategy",
    Gate.SELECT_TOOL: "change",
    Gate.EDIT_FILE: "edit",
    Gate.RUN_COMMAND: "command",
    Gate.USE_NETWORK: "network",
    Gate.REPAIR: "repair",
    Gate.REVERT: "revert",
}
GATE_QUESTIONS = {
    Gate.CREATE_TOOL: "Execute this strategy?",
    Gate.SELECT_TOOL: "Apply this change?",
    Gate.EDIT_FILE: "Allow this edit?",
    Gate.RUN_COMMAND: "Allow this command?",
    Gate.USE_NETWORK: "Allow this to use the network?",
    Gate.REPAIR: "Let the agent repair the failed checks?",
    Gate.REVERT: "Revert the change?",
}


def status(plan: Plan) -> str:
    """Where the plan stands, in a few plain words."""
    state = plan.state
    if apply_failed(plan):
        return "apply failed"
    if plan.waiting_on:
        return f"waiting: {GATE_SUBJECTS[plan.waiting_on]}"
    if isinstance(state.operation, Revert):
        return "reverting" if state.owner else "queued to revert"
    if state.owner:
        return PHASES_UNDER_WAY[plan.phase]
    if isinstance(state, Applied) and state.landed.partial:
        return "applied in part"
    return "paused" if plan.controls.paused else str(plan.processing_state)


def tone(plan: Plan) -> Tone:
    if plan.state.fault and isinstance(plan.state, Waiting | Errored | Applied):
        return "bad"
    if plan.waiting_on or plan.controls.paused:
        return "warn"
    if plan.is_terminal:
        return "good" if isinstance(plan.state, Applied) else "dim"
    return "busy"


def apply_failed(plan: Plan) -> bool:
    """Whether it is back at its gate because Apply could not land it."""
    return isinstance(plan.state, Waiting) and plan.state.fault is not None


def destination(plan: Plan) -> Destination:
    """Where the change went, or would go on what has been chosen so far."""
    state = plan.state
    if isinstance(state.operation, Revert):
        return state.operation.landed.to
    if state.landed:
        return state.landed.to
    choice = state.operation or state.question
    return (choice.selection.to if choice else None) or plan.request.policy.apply_to


def file_count(plan: Plan) -> str:
    """How many files the change has, or how many of them were applied."""
    landed = plan.state.landed
    return landed.count(len(plan.files)) if landed else counted(len(plan.files), "file")


def part_applied(landed: Landed | None, file: FileSummary) -> str:
    """What a partial Apply did with a file. It is empty for one that landed whole."""
    if landed is None or not landed.partial:
        return ""
    if taken := landed.hunks.get(file.path):
        return f"{len(taken)} of {counted(file.hunks, 'hunk')} applied"
    return "" if file.path in landed.paths else "not applied"


def left_out(plan: Plan) -> list[str]:
    paths = plan.revision.left_out if plan.revision else ()
    return [f"Ignored by git or private, so left out: {listed(paths)}"] if paths else []


def evidence(plan: Plan) -> list[str]:
    """What the checks on other trees showed, in a sentence or two."""
    revision = plan.revision
    if not (revision and revision.status == "finished" and revision.runs) or plan.failed_checks:
        return []
    checks, new_tests_fail = revision.runs[0].checks, plan.evidence.new_tests_fail_without_change
    found = []
    if fixed := [f"`{check.command}`" for check in checks if check.passed_before is False]:
        found.append(f"It fixes {listed(fixed)}, which failed before")
    if new_tests_fail is not None:
        found.append(
            "Its new tests fail without it"
            if new_tests_fail
            else "The checks pass with only its test files"
        )
    if not found and all(check.passed_before for check in checks):
        found.append("The checks pass with or without it")
    return found


def before(check: Check) -> str:
    """How a failed check did without the change, if that is known."""
    if check.passed is not False or check.passed_before is None:
        return ""
    return (
        "it passes without the change" if check.passed_before else "it fails without the change too"
    )


def cautions(plan: Plan) -> list[str]:
    """What a reviewer should know of the change before reading it."""
    found = []
    if revision := plan.revision:
        reasons = (*revision.reasons_to_always_ask, *revision.reasons_to_ask)
        found += [reason[0].upper() + reason[1:] for reason in reasons]
        if revision.unplanned:
            found.append(f"Not named in the strategy: {listed(revision.unplanned)}")
        found += left_out(plan)
    if plan.work.confined is False:
        found.append("It ran unconfined, with no sandbox")
    if (chosen := plan.state.chosen) and chosen.is_partial:
        found.append(f"The last choice still holds: {chosen.files_text}")
    return found


def network(plan: Plan) -> str | None:
    """What the plan's commands may reach unasked."""
    is_granted = Gate.USE_NETWORK in plan.controls.granted
    if plan.request.policy.network or plan.agent.network is True or is_granted:
        return "all of it"
    return ", ".join(plan.endpoints) or None
