"""Commands that answer a gate."""

import os
from typing import TYPE_CHECKING

import click

from cleveragents.cli import parameters
from cleveragents.cli.invocation import STARTED_AT, ExitCode, Invocation, invoked, options
from cleveragents.domain.errors import PlanError, StaleError, UsageError

if TYPE_CHECKING:
    from cleveragents.domain.plan import Plan, Selection

answer_options = options(parameters.digest_option, parameters.detach_option)


@click.command()
@parameters.plan_argument
@click.option("--edit", is_flag=True, help="Open the strategy in $EDITOR, and do not run it yet.")
@answer_options
@invoked
def execute(
    call: Invocation, plan_id: str | None, edit: bool, digest: str | None, detach: bool
) -> ExitCode:
    """Approve the strategy, and run it in a workspace."""
    plan = call.plan(plan_id, lambda row: row.waiting_on == "create_tool")
    if edit and plan.waiting_on == "create_tool" and digest in (None, plan.digest):
        from cleveragents.cli.questions import Dialogue

        edited = Dialogue(call.app, plan).edit_strategy()
        return call.drive(lambda: edited or plan)
    seen = _seen(plan, digest)
    return call.drive(lambda: call.app.plans.execute_plan(plan.id, digest=seen), detach=detach)


@click.command()
@parameters.plan_argument
@click.option("--only", metavar="PATH", multiple=True, help="Apply only this file or folder.")
@click.option("--interactive", "-i", is_flag=True, help="Choose hunk by hunk.")
@click.option(
    "--to",
    type=click.Choice(["files", "commit", "branch"]),
    help="Change the files, commit the change too, or only make a branch.",
)
@click.option("--skip-checks", is_flag=True, help="Land it whatever the checks say. Logged.")
@answer_options
@invoked
def apply(
    call: Invocation,
    plan_id: str | None,
    only: tuple[str, ...],
    interactive: bool,
    to: str | None,
    skip_checks: bool,
    digest: str | None,
    detach: bool,
) -> ExitCode:
    """Approve the change, and land it."""
    from cleveragents.domain.plan import Selection
    from cleveragents.domain.profile import Gate
    from cleveragents.domain.project import Destination

    plan = call.plan(
        plan_id,
        lambda row: (
            row.waiting_on == "select_tool"
            or (row.phase, row.processing_state) == ("apply", "queued")
            or (skip_checks and (row.waiting_on == "repair" or row.processing_state == "errored"))
        ),
    )
    seen, paths = _seen(plan, digest), from_top(plan, only)
    part = _pick(call, plan, paths) if interactive else Selection(only=paths)
    selection = Selection(Destination(to) if to else None, part.only, part.hunks, skip_checks)
    left_queued = plan.phase == "apply" and plan.is_runnable and plan.updated_at < STARTED_AT
    if left_queued and call.app.changes.validated(plan, selection) == plan.selection:
        return call.drive(lambda: plan, detach=detach)  # An earlier `apply` died after approving.
    return call.drive(
        lambda: call.app.plans.approve_plan(
            plan.id, gate=Gate.SELECT_TOOL, selection=selection, digest=seen
        ),
        detach=detach,
    )


@click.command()
@parameters.plan_argument
@click.option("--always", is_flag=True, help="Allow such steps for the rest of this plan.")
@answer_options
@invoked
def approve(
    call: Invocation, plan_id: str | None, always: bool, digest: str | None, detach: bool
) -> ExitCode:
    """Say yes at whichever gate is waiting."""
    plan = call.plan(plan_id, lambda row: row.waiting_on)
    seen = _seen(plan, digest)
    return call.drive(
        lambda: call.app.plans.approve_plan(plan.id, always=always, digest=seen), detach=detach
    )


@click.command()
@parameters.plan_argument
@click.option("--reason", default="", metavar="TEXT", help="Why, for the log.")
@parameters.digest_option
@invoked
def reject(call: Invocation, plan_id: str | None, reason: str, digest: str | None) -> None:
    """End the plan, and keep its diff to read."""
    plan = call.plan(plan_id, lambda row: row.waiting_on or row.processing_state == "errored")
    call.stopped(call.app.plans.reject_plan(plan.id, reason, digest=digest))


@click.command()
@click.argument("words", metavar="[PLAN] FEEDBACK", nargs=-1, shell_complete=parameters.PLANS)
@answer_options
@invoked
def revise(call: Invocation, words: tuple[str, ...], digest: str | None, detach: bool) -> ExitCode:
    """Send the strategy or the change back with feedback."""
    plan_id, feedback = parameters.plan_and_text(words, "feedback")
    plan = call.plan(plan_id, lambda row: row.waiting_on or row.processing_state == "errored")
    seen = _seen(plan, digest)
    return call.drive(
        lambda: call.app.plans.revise_plan(plan.id, feedback, digest=seen), detach=detach
    )


@click.command()
@click.argument("words", metavar="[PLAN] REASON", nargs=-1, shell_complete=parameters.PLANS)
@answer_options
@invoked
def deny(call: Invocation, words: tuple[str, ...], digest: str | None, detach: bool) -> ExitCode:
    """Refuse one step. The agent reads why, and goes on."""
    plan_id, reason = parameters.plan_and_text(words, "reason")
    plan = call.plan(
        plan_id, lambda row: row.waiting_on in ("edit_file", "run_command", "use_network")
    )
    seen = _seen(plan, digest)
    return call.drive(lambda: call.app.plans.deny_step(plan.id, reason, digest=seen), detach=detach)


def from_top(plan: "Plan", paths: tuple[str, ...]) -> tuple[str, ...]:
    """Paths typed in the current folder, or copied from `show`, as the change names them."""
    from cleveragents.domain.change import is_within, path_text
    from cleveragents.services.landing.selection import as_typed

    def in_change(name: str) -> bool:
        return any(is_within(path, name) for path in plan.files)

    named = []
    for typed in paths:
        nearby = path_text(os.fsencode(os.path.relpath(typed or os.curdir, plan.project.location)))
        named.append(nearby if typed and in_change(nearby) else typed and os.path.normpath(typed))
    return as_typed(named, plan.files)


def _seen(plan: "Plan", digest: str | None) -> str | None:
    """The digest to answer. With none given, a question newer than the command was not seen."""
    if digest is None and plan.question and plan.question.asked_at > STARTED_AT:
        raise StaleError(
            f"Plan {plan.id} reached its {plan.waiting_on} gate after this command began, so you "
            "have not seen what it asks. Your answer was not used.",
            hint=f"Run `cleveragents show {plan.id}` and answer again.",
        )
    return plan.digest if digest is None else digest


def _pick(call: Invocation, plan: "Plan", within: tuple[str, ...]) -> "Selection":
    from cleveragents.cli.questions import Dialogue

    if not call.is_interactive:
        raise UsageError("--interactive needs a terminal.", hint="Choose paths with --only.")
    if selection := Dialogue(call.app, plan).choose_hunks(within):
        return selection
    raise PlanError(f"Nothing was chosen. Plan {plan.id} is as it was.")
