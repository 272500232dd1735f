"""Commands that set up a project or a machine, and look after it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from cleveragents.cli import parameters
from cleveragents.cli.invocation import ExitCode, Invocation, invoked
from cleveragents.cli.terminal import Cell, indented, paint, table, wrapped
from cleveragents.domain.formatting import counted

if TYPE_CHECKING:
    from cleveragents.services.doctor import Finding

PROJECT_KEYS = (
    *("checks", "setup", "setup_network", "after_apply", "apply_to", "recheck"),
    *("protected_paths", "forbidden_paths"),
)


@click.command()
@click.option("--check", "checks", metavar="CMD", multiple=True, help="Use this check instead.")
@parameters.project_option
@invoked
def init(call: Invocation, checks: tuple[str, ...], project: str | None) -> None:
    """Propose this project's checks, in a config file."""
    here = call.app.projects.locate(project).project
    chosen = list(checks) or call.app.config.proposed_checks(here)
    path = call.app.config.set("checks", chosen or None, here)  # An empty list would hide yours.
    lines = [
        paint(f"{path} lists {counted(len(chosen), 'check')}."),
        *(indented(c)[0] for c in chosen),
    ]
    if chosen:
        lines.append('Next: cleveragents run "a task", with --agent, --model or --command')
    else:
        lines.append("No test command was found. Add one with `cleveragents init --check CMD`.")
    call.result({"file": path, "checks": chosen}, lambda: lines)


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
@invoked
def doctor(call: Invocation) -> ExitCode:
    """Check git, the sandbox, keys, agents and the database."""
    from cleveragents.config.settings import Settings
    from cleveragents.services.doctor import examine

    findings = examine(Settings())
    call.result(findings, lambda: _findings(findings))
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
