"""Commands that read plans."""

import sys
import time
from itertools import islice
from typing import TYPE_CHECKING

import click

from cleveragents.cli import parameters, terminal
from cleveragents.cli.commands.answer import from_top
from cleveragents.cli.invocation import Invocation, invoked
from cleveragents.domain.words import duration, one_line, plain_output

if TYPE_CHECKING:
    from cleveragents.domain.event import Event
    from cleveragents.domain.plan import PlanRow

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
    from cleveragents.store.plans import OPEN, PlanFilter

    projects = call.app.projects
    scope = projects.locate(project).project if project else None if everything else projects.here()
    wanted = PlanFilter(scope.key if scope else None, () if everything else OPEN, limit=limit)
    if call.as_json:
        from msgspec import Raw, json

        from cleveragents.domain.view import view

        # Encoded as they are read, so that a long history is never in memory as objects.
        plans = islice(call.app.store.plans.each(wanted), limit)
        call.result([Raw(json.encode(view(plan))) for plan in plans], list)
        return
    limit = limit or SHOWN_BY_DEFAULT
    rows = call.app.ledger.rows(wanted._replace(limit=limit + 1))
    terminal.say(*_plan_table(rows[:limit], with_project=scope is None))
    if len(rows) > limit:
        terminal.say(terminal.paint("There are older ones. Raise --limit to see them.", "dim"))
    if not rows:
        others = "" if everything else " `cleveragents list --all` shows finished ones too."
        terminal.say(f"No plans{'' if everything else ' are under way'}.{others}")


@click.command()
@parameters.plan_argument
@invoked
def show(call: Invocation, plan_id: str | None) -> None:
    """Show a plan: its strategy, change, checks and spend."""
    from cleveragents.cli import report
    from cleveragents.domain.view import view

    plan = call.plan_to_read(plan_id)
    call.result(
        view(plan), lambda: [*report.details(plan), *report.fault(plan), *report.next_steps(plan)]
    )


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
        terminal.notice(f"Plan {plan.id} has changed nothing{'' if plan.proposal else ' yet'}.")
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
@invoked
def log(call: Invocation, plan_id: str | None, follow: bool, output: bool) -> None:
    """Show what happened, and who or which rule decided."""
    from cleveragents.cli import report

    plan = call.plan_to_read(plan_id, prefer=lambda row: follow and _is_under_way(row))
    ledger = call.app.ledger
    if follow:
        from cleveragents.cli import driver

        for now, events, printed in driver.follow(call.app, plan.id, from_start=True):
            lines = terminal.indented(plain_output(printed), "dim") if printed.strip() else []
            terminal.say(*lines, *map(_log_line, events), err=call.as_json)
            plan = now
    if output:
        tail = ledger.output(plan.id).tail
        call.result({"id": plan.id, "output": tail}, lambda: [plain_output(tail).rstrip()])
    else:
        events = ledger.events(plan.id)
        call.result(events, lambda: report.next_steps(plan) if follow else map(_log_line, events))


def _is_under_way(row: "PlanRow") -> bool:
    return row.processing_state in ("queued", "processing") and not (row.waiting_on or row.paused)


def _log_line(event: "Event") -> str:
    from cleveragents.cli.report import EVENT_STYLES

    at = time.localtime(event.at)
    moment = time.strftime("%H:%M:%S" if at[:3] == time.localtime()[:3] else "%Y-%m-%d %H:%M", at)
    actor = terminal.paint(f"{one_line(event.actor):<18}", "name")
    first, _, rest = plain_output(event.message).partition("\n")
    head = f"{terminal.paint(moment, 'dim')}  {actor}  "
    message = terminal.wrapped(first, EVENT_STYLES.get(event.kind, "plain"), head=head)
    return "\n".join([*message, *(terminal.indented(rest, "dim") if rest else ())])


def _plan_table(rows: list["PlanRow"], *, with_project: bool) -> list[str]:
    from cleveragents.cli.report import status

    now = time.time()
    headings = ["PLAN", "STATUS", *(["PROJECT"] if with_project else []), "PROFILE", "IDLE", "TASK"]
    cells: list[list[terminal.Cell]] = [
        [
            (row.id, "name"),
            status(row),
            *([row.project] if with_project else []),
            row.automation_profile,
            (duration(now - row.updated_at), "dim"),
            terminal.shortened(row.title, 60),
        ]
        for row in rows
    ]
    return terminal.table(cells, headings) if rows else []
