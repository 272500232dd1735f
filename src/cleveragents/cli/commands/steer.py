"""Commands that steer a plan."""

from typing import Any

import click

from cleveragents.cli import parameters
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
    plan = call.plan(plan_id, lambda row: row.waiting_on or row.processing_state == "errored")
    return call.drive(
        lambda: call.app.plans.retry_plan(plan.id, fresh=fresh, **limits), detach=detach
    )


@click.command()
@parameters.plan_argument
@invoked
def revert(call: Invocation, plan_id: str | None) -> ExitCode:
    """Take out what a plan applied, and keep your edits."""
    plan = call.plan(plan_id, lambda row: row.processing_state == "applied", finished=True)
    return call.drive(lambda: call.app.plans.revert_plan(plan.id))


@click.command()
@parameters.plan_argument
@invoked
def cancel(call: Invocation, plan_id: str | None) -> None:
    """End a plan, and stop its agent."""
    call.stopped(call.app.plans.cancel_plan(call.plan(plan_id).id))


@click.command()
@parameters.plan_argument
@invoked
def pause(call: Invocation, plan_id: str | None) -> None:
    """Stop the agent at its next step, and ask at every gate."""
    call.stopped(call.app.plans.pause_plan(call.plan(plan_id, lambda row: not row.paused).id))


@click.command()
@parameters.plan_argument
@parameters.autonomy_options
@parameters.detach_option
@invoked
def resume(call: Invocation, plan_id: str | None, detach: bool, **autonomy: Any) -> ExitCode:
    """Go on with a plan.

    With no profile given, a paused plan gets review, but never more than it had before.
    """
    plan = call.plan(plan_id, prefer=lambda row: row.paused)
    return call.drive(lambda: call.app.plans.resume_plan(plan.id, **autonomy), detach=detach)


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
    call.stopped(call.app.plans.set_plan_automation_level(call.plan(plan_id).id, name))
