"""Commands that steer a plan."""

from typing import Any

import click

from cleveragents.cli import parameters
from cleveragents.cli.commands.driving import drive
from cleveragents.cli.invocation import ExitCode, Invocation, invoked


@click.command()
@parameters.plan_argument
@click.option("--fresh", is_flag=True, help="Drop what an interrupted agent had done so far.")
@parameters.limit_options
@parameters.detach_option
@invoked
def retry(
    call: Invocation, plan_id: str | None, fresh: bool, detach: bool, **limits: Any
) -> ExitCode:
    """Redo the current phase on today's files."""
    plan = call.plan(plan_id, "retry", prefer=lambda plan: not plan.is_under_way)
    return drive(
        call,
        lambda: call.app.commands.retry(call.caller, plan.id, fresh=fresh, **limits),
        detach=detach,
    )


@click.command()
@parameters.plan_argument
@invoked
def revert(call: Invocation, plan_id: str | None) -> ExitCode:
    """Take out what a plan applied, and keep your edits."""
    plan = call.plan(plan_id, "revert")
    return drive(call, lambda: call.app.commands.revert(call.caller, plan.id))


@click.command()
@parameters.plan_argument
@invoked
def cancel(call: Invocation, plan_id: str | None) -> None:
    """End a plan, and stop its agent."""
    call.stopped(call.app.commands.cancel(call.caller, call.plan(plan_id, "cancel").id))


@click.command()
@parameters.plan_argument
@invoked
def pause(call: Invocation, plan_id: str | None) -> None:
    """Stop the agent at its next step, and ask at every gate."""
    plan = call.plan(plan_id, "pause", prefer=lambda plan: not plan.controls.paused)
    call.stopped(call.app.commands.pause(call.caller, plan.id))


@click.command()
@parameters.plan_argument
@parameters.autonomy_options
@parameters.detach_option
@invoked
def resume(call: Invocation, plan_id: str | None, detach: bool, **autonomy: Any) -> ExitCode:
    """Go on with a plan.

    With no profile given, a paused plan gets review, but never more than it had before.
    """
    from cleveragents.services.drafting import one_profile

    plan = call.plan(plan_id, "resume", prefer=lambda plan: plan.controls.paused)
    name = one_profile(autonomy["automation_profile"], autonomy["automation_level"])
    return drive(call, lambda: call.app.commands.resume(call.caller, plan.id, name), detach=detach)


@click.command()
@click.argument("words", metavar="[PLAN] PROFILE", nargs=-1, shell_complete=parameters.PROFILES)
@parameters.autonomy_options
@invoked
def set_automation(
    call: Invocation,
    words: tuple[str, ...],
    automation_profile: str | None,
    automation_level: str | None,
) -> None:
    """Change a plan's profile or level, which moves nothing."""
    flags = tuple(name for name in (automation_profile, automation_level) if name)
    plan_id, name = parameters.plan_and_text((*words, *flags), "profile")
    plan = call.plan(plan_id, "set-automation")
    call.stopped(call.app.commands.set_automation(call.caller, plan.id, name))
