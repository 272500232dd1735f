"""Commands that set up a project or a machine, and look after it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from cleveragents.cli import parameters
from cleveragents.cli.invocation import ExitCode, Invocation, invoked
from cleveragents.cli.terminal import Cell, indented, paint, table, wrapped
from cleveragents.domain.formatting import counted

if TYPE_CHECKING:
    from cleveragents.domain.revision import Check
    from cleveragents.services.doctor import Finding
    from cleveragents.services.projects import ProjectFolder

PROJECT_KEYS = (
    *("checks", "setup", "setup_network", "after_apply", "apply_to", "recheck"),
    *("protected_paths", "forbidden_paths", "network"),
)


@click.command()
@click.option("--check", "checks", metavar="CMD", multiple=True, help="Use this check instead.")
@click.option("--no-run", is_flag=True, help="Only write the file: run and download nothing.")
@parameters.project_option
@invoked
def init(call: Invocation, checks: tuple[str, ...], no_run: bool, project: str | None) -> None:
    """Propose this project's checks and registries, and try them in the sandbox."""
    from cleveragents.services.rehearsal import Rehearsal

    place, rehearsal = call.app.projects.locate(project), Rehearsal(call.app.installation)
    found = call.app.config.proposal(place.project)
    chosen = list(checks) or found.checks
    path = call.app.config.set(
        "checks", chosen or None, place.project
    )  # An empty list hides yours.
    may_run = not no_run and rehearsal.has_sandbox
    used = rehearsal.registries_used_by(found.downloads) if may_run else []
    if hosts := list(dict.fromkeys((*found.registries, *used))):
        call.app.config.set("network", hosts, place.project)
    lines = [paint(f"{path} lists {counted(len(chosen), 'check')}.")]
    lines += (indented(check)[0] for check in chosen)
    lines += wrapped(f"Commands may reach {', '.join(hosts)}, and nothing else.") if hosts else ()
    may_run = may_run and bool(chosen) and call.app.config.has_trusted_file(place.project)
    results = _rehearsed(call, place) if may_run else []
    lines += _results(results)
    if not chosen:
        lines.append("No test command was found. Add one with `cleveragents init --check CMD`.")
    elif all(check.passed for check in results):
        lines.append('Next: cleveragents run "a task", with --agent, --model or --command')
    else:
        lines.append("A change must pass them. To try them again: cleveragents doctor --checks")
    document = {"file": path, "checks": chosen, "network": hosts, "results": results}
    call.result(document, lambda: lines)


def _rehearsed(call: Invocation, place: "ProjectFolder") -> list["Check"]:
    from cleveragents.cli.progress import Progress
    from cleveragents.services.rehearsal import Rehearsal

    with (progress := Progress("trying the checks")).shown():
        return Rehearsal(call.app.installation).run_checks(place, progress.output)


def _results(checks: list["Check"]) -> Iterator[str]:
    from cleveragents.cli.report import check_result

    if checks:
        yield "On your files as they are, in the clean room:"
        yield from (line for check in checks for line in check_result(check))


@click.command()
@parameters.project_option
@invoked
def trust(call: Invocation, project: str | None) -> None:
    """Trust the project's config and actions as they are now."""
    paths = call.app.config.trust(call.app.projects.locate(project).project)
    lines = [paint(f"Trusted {path}") for path in paths]
    call.result({"trusted": paths}, lambda: lines or ["This project has no config or actions."])


@click.group()
def config() -> None:
    """Read and change configuration."""


@config.command("show")
@invoked
def show_config(call: Invocation) -> None:
    """Show every key, its value, and which layer set it."""
    settings = call.app.config.settings(call.app.projects.here())
    rows: list[list[Cell]] = [
        [(key, "name"), (origin, "dim"), _text(value)] for key, value, origin in settings
    ]
    call.result({key: value for key, value, _ in settings}, lambda: table(rows))


@config.command("get")
@click.argument("key")
@invoked
def get_config(call: Invocation, key: str) -> None:
    """Print one key's value, such as core.automation_profile."""
    setting = call.app.config.get(key, call.app.projects.here())
    call.done(setting._asdict(), _text(setting.value))


@config.command("set")
@click.argument("key")
@click.argument("words", metavar="VALUE...", nargs=-1)
@click.option("--project/--user", "in_project", default=None, help="Which file to change.")
@invoked
def set_config(call: Invocation, key: str, words: tuple[str, ...], in_project: bool | None) -> None:
    """Set a key. A list takes one VALUE for each item.

    Keys that describe a project, such as checks, go in the project's file, and the rest in yours.
    """
    from cleveragents.config.files import typed_value

    in_project = key in PROJECT_KEYS if in_project is None else in_project
    value = typed_value(key, words)
    path = call.app.config.set(
        key, value, call.app.projects.locate().project if in_project else None
    )
    call.done({"file": path, "key": key, "value": value}, f"Set {key} in {path}.")


@config.command("schema")
@click.argument("kind", type=click.Choice(["config", "action", "profile"]))
@invoked
def print_schema(call: Invocation, kind: str) -> None:
    """Print the JSON Schema of a kind of file, for an editor."""
    import json

    from cleveragents.config.schema import json_schema

    call.done(json_schema(kind), json.dumps(json_schema(kind), indent=2))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@invoked
def completion(call: Invocation, shell: str) -> None:
    """Print the script that completes commands in a shell.

    In bash or zsh, add to your start-up file: eval "$(cleveragents completion SHELL)"
    """
    from click.shell_completion import get_completion_class

    root, kind = click.get_current_context().find_root().command, get_completion_class(shell)
    assert kind
    script = kind(root, {}, "cleveragents", "_CLEVERAGENTS_COMPLETE").source()
    call.done({"shell": shell, "script": script}, script)


@click.command()
@click.option("--checks", "with_checks", is_flag=True, help="Also run the project's checks once.")
@invoked
def doctor(call: Invocation, with_checks: bool) -> ExitCode:
    """Check git, the sandbox, keys, agents and the database."""
    from cleveragents.config.settings import Settings
    from cleveragents.services.doctor import about_checks, examine

    findings, results = examine(Settings()), []
    if with_checks and not any(each.state == "broken" for each in findings):
        findings += about_checks(results := _rehearsed(call, call.app.projects.locate()))
    shown = [each for each in findings if not (results and each.part == "checks")]
    call.result(findings, lambda: [*_findings(shown), *_results(results)])
    return ExitCode.FAILED if any(each.state == "broken" for each in findings) else ExitCode.DONE


@click.command()
@click.option(
    "--keep-days",
    type=click.IntRange(0, 100_000),
    default=30,
    metavar="DAYS",
    show_default=True,
    help="Keep the changes of plans that ended this recently, so that they can be reverted.",
)
@click.option(
    "--unapplied", is_flag=True, help="Also take those that may hold the only copy of some work."
)
@invoked
def gc(call: Invocation, keep_days: int, unapplied: bool) -> None:
    """Free the disk space of idle workspaces, unused clones and old changes."""
    freed = call.app.housekeeping.collect(keep_days, unapplied=unapplied)
    removed = (
        f"{counted(freed.workspaces, 'idle workspace')}, {counted(freed.clones, 'unused clone')} "
        f"and {counted(freed.changes, 'old change')}"
    )
    call.done(freed._asdict(), f"Removed {removed}.")


def _text(value: Any) -> str:
    import json

    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _findings(findings: list["Finding"]) -> Iterator[str]:
    marks = {"ok": ("✓", "good"), "lacking": ("-", "warn"), "broken": ("✗", "bad")}
    for finding in findings:
        head = f"{paint(*marks[finding.state])} {finding.part:<9} "
        yield from wrapped(finding.detail, head=head)
        if finding.remedy:
            yield from wrapped(finding.remedy, "dim", head=" " * 12)
