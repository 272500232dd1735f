"""Commands that answer a gate."""

import os
from typing import TYPE_CHECKING

import click

from cleveragents.cli import parameters
from cleveragents.cli.commands.driving import drive
from cleveragents.cli.invocation import ExitCode, Invocation, invoked, options
from cleveragents.domain.errors import PlanError, UsageError

if TYPE_CHECKING:
    from cleveragents.domain.operation import Selection
    from cleveragents.domain.plan import Plan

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
    plan = call.plan(plan_id, "execute")
    if edit and plan.waiting_on == "create_tool" and digest in (None, plan.digest):
        from cleveragents.cli.questions import Dialogue

        edited = Dialogue(call, plan).edit_strategy()
        return drive(call, lambda: edited or plan)
    return _approve(call, plan, call.seen(plan, digest), detach, "create_tool")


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
    from cleveragents.domain.operation import Selection
    from cleveragents.domain.project import Destination

    plan = call.plan(plan_id, "apply", *(["skip_checks"] if skip_checks else []))
    seen, paths = call.seen(plan, digest), from_top(plan, only)
    part = _pick(call, plan, paths) if interactive else Selection(only=paths)
    selection = Selection(Destination(to) if to else None, part.only, part.hunks, skip_checks)
    return _approve(call, plan, seen, detach, "select_tool", selection)


@click.command()
@parameters.plan_argument
@click.option("--always", is_flag=True, help="Allow such steps for the rest of this plan.")
@answer_options
@invoked
def approve(
    call: Invocation, plan_id: str | None, always: bool, digest: str | None, detach: bool
) -> ExitCode:
    """Say yes at whichever gate is waiting."""
    plan = call.plan(plan_id, "approve", prefer=_is_asking)
    return _approve(call, plan, call.seen(plan, digest), detach, always=always)


@click.command()
@parameters.plan_argument
@click.option("--reason", default="", metavar="TEXT", help="Why, for the log.")
@parameters.digest_option
@invoked
def reject(call: Invocation, plan_id: str | None, reason: str, digest: str | None) -> None:
    """End the plan, and keep its diff to read."""
    plan = call.plan(plan_id, "reject")
    call.stopped(call.app.commands.reject(call.caller, plan.id, call.seen(plan, digest), reason))


@click.command()
@click.argument("words", metavar="[PLAN] FEEDBACK", nargs=-1, shell_complete=parameters.PLANS)
@answer_options
@invoked
def revise(call: Invocation, words: tuple[str, ...], digest: str | None, detach: bool) -> ExitCode:
    """Send the strategy or the change back with feedback."""
    plan_id, feedback = parameters.plan_and_text(words, "feedback")
    plan = call.plan(plan_id, "revise")
    seen = call.seen(plan, digest)
    return drive(
        call, lambda: call.app.commands.revise(call.caller, plan.id, seen, feedback), detach=detach
    )


@click.command()
@click.argument("words", metavar="[PLAN] REASON", nargs=-1, shell_complete=parameters.PLANS)
@answer_options
@invoked
def deny(call: Invocation, words: tuple[str, ...], digest: str | None, detach: bool) -> ExitCode:
    """Refuse one step. The agent reads why, and goes on."""
    plan_id, reason = parameters.plan_and_text(words, "reason")
    plan = call.plan(plan_id, "deny")
    denied = call.app.commands.deny(call.caller, plan.id, call.seen(plan, digest), reason)
    call.app.shown.answered(plan)
    return drive(call, lambda: denied, detach=detach)


def from_top(plan: "Plan", paths: tuple[str, ...]) -> tuple[str, ...]:
    """Paths typed in the current folder, or copied from `show`, as the change names them."""
    from cleveragents.domain.change import is_within, path_text
    from cleveragents.services.apply.selection import as_typed

    def in_change(name: str) -> bool:
        return any(is_within(path, name) for path in plan.files)

    named = []
    for typed in paths:
        nearby = path_text(os.fsencode(os.path.relpath(typed or os.curdir, plan.project.location)))
        named.append(nearby if typed and in_change(nearby) else typed and os.path.normpath(typed))
    return as_typed(named, plan.files)


def _approve(
    call: Invocation,
    plan: "Plan",
    digest: str | None,
    detach: bool,
    gate: str | None = None,
    selection: "Selection | None" = None,
    *,
    always: bool = False,
) -> ExitCode:
    from cleveragents.domain.profile import Gate

    def approve() -> "Plan":
        at = Gate(gate) if gate else None
        approved = call.app.commands.approve(
            call.caller, plan.id, digest, gate=at, selection=selection, always=always
        )
        call.app.shown.answered(plan)
        return approved

    return drive(call, approve, detach=detach)


def _is_asking(plan: "Plan") -> bool:
    return plan.waiting_on is not None


def _pick(call: Invocation, plan: "Plan", within: tuple[str, ...]) -> "Selection":
    from cleveragents.cli.questions import Dialogue

    if not call.is_interactive:
        raise UsageError("--interactive needs a terminal.", hint="Choose paths with --only.")
    if selection := Dialogue(call, plan).choose_hunks(within):
        return selection
    raise PlanError(f"Nothing was chosen. Plan {plan.id} is as it was.")
