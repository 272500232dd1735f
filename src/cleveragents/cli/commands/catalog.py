"""Commands for the things that people name: profiles, actions and projects."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cleveragents.cli import parameters
from cleveragents.cli.commands.insight import simulate
from cleveragents.cli.invocation import Invocation, invoked
from cleveragents.cli.terminal import Cell, paint, table
from cleveragents.domain.errors import UsageError

if TYPE_CHECKING:
    from cleveragents.services.actions import FoundAction

file_argument = click.argument("file", type=click.Path(path_type=Path, dir_okay=False))


@click.group(commands=[simulate])
def profile() -> None:
    """List, define and try out automation profiles."""


@profile.command("list")
@invoked
def list_profiles(call: Invocation) -> None:
    """List every profile. At a gate, 0 passes and 1 asks."""
    from cleveragents.domain.profile import Gate

    profiles = call.app.profiles.list_profiles()
    styles = {0.0: "good", 1.0: "dim"}
    rows: list[list[Cell]] = [
        [
            (each.name, "name"),
            *((f"{value:g}", styles.get(value, "warn")) for value in map(each.threshold, Gate)),
            each.description,
        ]
        for each in profiles
    ]
    headings = ["PROFILE", "EXEC", "APPLY", "EDIT", "RUN", "NET", "REPAIR", "REVERT", ""]
    call.result(profiles, lambda: table(rows, headings))


@profile.command("show")
@click.argument("name", shell_complete=parameters.PROFILES)
@invoked
def show_profile(call: Invocation, name: str) -> None:
    """Print a profile, as a file that update accepts."""
    _as_yaml(call, call.app.profiles.get_profile(name))


@profile.command("create")
@file_argument
@invoked
def create_profile(call: Invocation, file: Path) -> None:
    """Store a custom profile from a YAML file."""
    created = call.app.profiles.create_profile(_load(file), source=file)
    call.done(created, f"Created {created.name}. Use it with --automation-profile {created.name}.")


@profile.command("update")
@file_argument
@invoked
def update_profile(call: Invocation, file: Path) -> None:
    """Replace a custom profile from a YAML file."""
    document = _load(file)
    if not isinstance(name := document.get("name"), str):
        raise UsageError(f"{file} has no `name`.", hint="Add the name of the profile to update.")
    updated = call.app.profiles.update_profile(name, document, source=file)
    call.done(updated, f"Updated {updated.name} to schema_version {updated.schema_version}.")


@profile.command("delete")
@click.argument("name", shell_complete=parameters.PROFILES)
@invoked
def delete_profile(call: Invocation, name: str) -> None:
    """Delete a custom profile."""
    call.app.profiles.delete_profile(name)
    call.done({"deleted": name}, f"Deleted {name}.")


@click.group()
def action() -> None:
    """List and define reusable tasks."""


@action.command("list")
@invoked
def list_actions(call: Invocation) -> None:
    """List the actions that can be used here."""
    every = call.app.actions.list(call.app.projects.here())
    rows: list[list[Cell]] = [
        [
            (found.action.name, "name"),
            (found.origin, "dim"),
            " ".join(found.action.arguments),
            found.action.description or found.action.task.partition("\n")[0],
        ]
        for found in every
    ]
    call.result(list(map(_action, every)), lambda: table(rows, ["ACTION", "FROM", "ARGUMENTS", ""]))


@action.command("show")
@click.argument("name", shell_complete=parameters.ACTIONS)
@invoked
def show_action(call: Invocation, name: str) -> None:
    """Print an action, as a file that create accepts."""
    _as_yaml(call, call.app.actions.get(name, call.app.projects.here()).action)


@action.command("create")
@file_argument
@click.option("--replace", is_flag=True, help="Overwrite an action of the same name.")
@invoked
def create_action(call: Invocation, file: Path, replace: bool) -> None:
    """Store an action from a YAML file."""
    created = call.app.actions.create(_load(file), replace=replace, source=file)
    call.done(created, f"Created {created.name}. Run it with `cleveragents use {created.name}`.")


@action.command("delete")
@click.argument("name", shell_complete=parameters.ACTIONS)
@invoked
def delete_action(call: Invocation, name: str) -> None:
    """Delete one of your actions."""
    call.app.actions.delete(name)
    call.done({"deleted": name}, f"Deleted {name}.")


@click.group()
def project() -> None:
    """Give names to repositories."""


@project.command("add")
@click.argument("name")
@click.argument("path", metavar="[PATH|URL]", default=".", type=click.Path())
@click.option("--branch", metavar="BRANCH", help="Work on this branch of a git remote.")
@invoked
def add_project(call: Invocation, name: str, path: str, branch: str | None) -> None:
    """Name a checkout, by default the current one, or a git remote.

    Plans on a remote work in a clone, and Apply pushes to its branch.
    """
    added = call.app.projects.add(name, path, branch)
    call.done(added, f"Added {name}. Use it from anywhere with --project {name}.")


@project.command("list")
@invoked
def list_projects(call: Invocation) -> None:
    """List the named projects."""
    projects = call.app.projects.list()
    rows: list[list[Cell]] = [[(each.name, "name"), each.key] for each in projects]
    none = ["No project has a name yet. Give one with `cleveragents project add NAME`."]
    call.result(projects, lambda: table(rows, ["PROJECT", "WHERE"]) if rows else none)


@project.command("remove")
@click.argument("name", shell_complete=parameters.PROJECTS)
@invoked
def remove_project(call: Invocation, name: str) -> None:
    """Forget a name. The repository and its plans stay."""
    call.app.projects.remove(name)
    call.done({"removed": name}, f"Removed {name}.")


def _load(file: Path) -> dict[str, Any]:
    from cleveragents.config.documents import load_file

    return load_file(file)


def _as_yaml(call: Invocation, value: object) -> None:
    from cleveragents.config.documents import dump

    call.result(value, lambda: [paint(dump(value).rstrip())])


def _action(found: "FoundAction") -> dict[str, Any]:
    from msgspec.structs import asdict

    return asdict(found.action) | {"origin": found.origin}
