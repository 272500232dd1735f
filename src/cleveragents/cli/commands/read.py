"""Commands that read plans."""

import sys
import time
from typing import TYPE_CHECKING

import click

from cleveragents.cli import parameters, terminal
from cleveragents.cli.commands.answer import from_top
from cleveragents.cli.invocation import Invocation, invoked
from cleveragents.domain.formatting import duration
from cleveragents.presentation.escaping import one_line, plain_output

if TYPE_CHECKING:
    from cleveragents.domain.event import Event
    from cleveragents.domain.plan import Plan

SHOWN_BY_DEFAULT = 50


@click.command("list")
@click.option("--all", "everything", is_flag=True, help="Finished plans too, in every project.")
@parameters.project_option
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help=f"Show the newest N. The default is {SHOWN_BY_DEFAULT}, and under --json all.",
)
@invoked
def list_plans(call: Invocation, everything: bool, project: str | None, limit: int | None) -> None:
    """List this project's unfinished plans, newest first."""
    projects, queries = call.app.projects, call.app.queries
    scope = projects.locate(project).project if project else None if everything else projects.here()
    if call.as_json:
        from msgspec import Raw, json

        # Encoded as they are read, so that a long history is never in memory as objects.
        allowed = queries.allowed_to(call.caller)
        every = queries.newest(scope, ended_too=everything, limit=limit)
        call.result([Raw(json.encode(call.view(plan, allowed(plan)))) for plan in every], list)
        return
    limit = limit or SHOWN_BY_DEFAULT
    plans = list(queries.newest(scope, ended_too=everything, limit=limit + 1))
    terminal.say(*_plan_table(plans[:limit], with_project=scope is None))
    if len(plans) > limit:
        terminal.say(terminal.paint("There are older ones. Raise --limit to see them.", "dim"))
    if not plans:
        others = "" if everything else " `cleveragents list --all` shows finished ones too."
        terminal.say(f"No plans{'' if everything else ' are under way'}.{others}")


@click.command()
@parameters.plan_argument
@invoked
def show(call: Invocation, plan_id: str | None) -> None:
    """Show a plan: its strategy, change, checks and spend."""
    from cleveragents.cli import report

    plan = call.plan_to_read(plan_id)
    call.report(plan, [*report.details(plan), *report.fault(plan)])
    call.app.shown.remember(plan)


@click.command()
@parameters.plan_argument
@click.option("--only", metavar="PATH", multiple=True, help="Show only this file or folder.")
@invoked
def diff(call: Invocation, plan_id: str | None, only: tuple[str, ...]) -> None:
    """Show a plan's change. Piped, it is a patch for git apply."""
    from cleveragents.cli import report

    plan = call.plan_to_read(plan_id)
    for_reading = sys.stdout.isatty() and not call.as_json
    patch = call.app.changes.patch(plan, from_top(plan, only), binary=not for_reading)
    if not plan.files:
        terminal.notice(f"Plan {plan.id} has changed nothing{'' if plan.revision else ' yet'}.")
    if plan.state.landed and plan.state.landed.partial:
        terminal.notice("Only a part of this change was applied. `cleveragents show` says which.")
    if only:
        call.app.shown.remember_part(plan)
    else:
        call.app.shown.remember(plan, question=False)
    if call.as_json:
        text = patch.decode(errors="backslashreplace")
        call.result(
            {"id": plan.id, "digest": plan.digest, "files": plan.files, "patch": text}, list
        )
    elif for_reading:
        terminal.page(report.diff_lines(patch.decode(errors="backslashreplace")))
    else:
        click.echo(patch, nl=False)


@click.command()
@parameters.plan_argument
@click.option("--follow", "-f", is_flag=True, help="Go on, with live output, until the plan stops.")
@click.option("--output", is_flag=True, help="Show what the agent and the checks printed instead.")
@click.option("--check", type=int, metavar="N", help="Show all that the Nth check printed instead.")
@invoked
def log(
    call: Invocation, plan_id: str | None, follow: bool, output: bool, check: int | None
) -> None:
    """Show what happened, and who or which rule decided."""
    from cleveragents.cli import report

    plan = call.plan_to_read(plan_id, prefer=lambda plan: follow and plan.is_under_way)
    ledger = call.app.ledger
    if follow:
        from cleveragents.cli import driver

        for now, events, printed in driver.follow(call.app, plan.id, from_start=True):
            lines = terminal.indented(plain_output(printed), "dim") if printed.strip() else []
            terminal.say(*lines, *map(_log_line, events), err=call.as_json)
            plan = now
    if output or check is not None:
        text = ledger.output(plan.id).tail if check is None else ledger.check_output(plan.id, check)
        call.result({"id": plan.id, "output": text}, lambda: [plain_output(text).rstrip()])
    else:
        events = ledger.events(plan.id)
        ending = report.next_steps(plan, call.allowed(plan)) if follow else map(_log_line, events)
        call.result(events, lambda: ending)


def _log_line(event: "Event") -> str:
    from cleveragents.cli.report import EVENT_STYLES

    at = time.localtime(event.at)
    moment = time.strftime("%H:%M:%S" if at[:3] == time.localtime()[:3] else "%Y-%m-%d %H:%M", at)
    actor = terminal.paint(f"{one_line(event.actor):<18}", "name")
    first, _, rest = plain_output(event.message).partition("\n")
    head = f"{terminal.paint(moment, 'dim')}  {actor}  "
    message = terminal.wrapped(first, EVENT_STYLES.get(event.kind, "plain"), head=head)
    return "\n".join([*message, *(terminal.indented(rest, "dim") if rest else ())])


def _plan_table(plans: list["Plan"], *, with_project: bool) -> list[str]:
    from cleveragents.presentation.wording import status, tone

    now = time.time()
    headings = ["PLAN", "STATUS", *(["PROJECT"] if with_project else []), "PROFILE", "IDLE", "TASK"]
    cells: list[list[terminal.Cell]] = [
        [
            (plan.id, "name"),
            (status(plan), tone(plan)),
            *([plan.project.name] if with_project else []),
            plan.automation_profile,
            (duration(max(0, now - plan.updated_at)), "dim"),
            terminal.shortened(plan.request.title, 60),
        ]
        for plan in plans
    ]
    return terminal.table(cells, headings) if plans else []
