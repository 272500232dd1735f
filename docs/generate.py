"""Writes the two reference pages from the code: `python docs/generate.py`."""

import inspect
import re
from pathlib import Path

import click

from cleveragents import CleverAgents, Settings, Watcher
from cleveragents.cli.main import SECTIONS, cleveragents
from cleveragents.services.actions import ActionService
from cleveragents.services.changes import ChangeService
from cleveragents.services.drafting import PlanOptions
from cleveragents.services.history import HistoryService
from cleveragents.services.plans import PlanLifecycleService
from cleveragents.services.profiles import AutomationProfileService
from cleveragents.services.projects import ProjectService

NOTE = "<!-- Written by docs/generate.py. Change the code, and run that. -->"
PUBLIC = {
    "CleverAgents": (CleverAgents, ["__init__", "run", "close"]),
    "app.plans": (PlanLifecycleService, None),
    "app.profiles": (
        AutomationProfileService,
        [name for name in vars(AutomationProfileService) if re.search("profile|level", name)],
    ),
    "app.projects": (ProjectService, ["add", "get", "list", "remove"]),
    "app.actions": (ActionService, None),
    "app.changes": (ChangeService, ["get", "patch", "file_patch", "hunks"]),
    "app.history": (HistoryService, None),
    "Watcher": (Watcher, None),
}


def command_reference():
    root = click.Context(cleveragents, info_name="cleveragents", help_option_names=[])
    parts = [NOTE, "# Command reference", inspect.cleandoc(cleveragents.help).partition("\n\n")[2]]
    parts.append("Every command also takes `--help`, and [`--json`](ci.md#json).")
    for title, commands in SECTIONS.items():
        parts.append(f"## {title}")
        parts += [text for command in commands for text in _command(command, root)]
    return "\n\n".join(parts) + "\n"


def _command(command, parent):
    context = click.Context(command, parent, info_name=command.name)
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from _command(command.commands[name], context)
        return
    usage = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    yield f"### `{' '.join([*context.command_path.split()[1:], *usage])}`"
    yield inspect.cleandoc(command.help)
    options = [each for each in command.params if isinstance(each, click.Option)]
    records = [each.get_help_record(context) for each in options if "--json" not in each.opts]
    if rows := [f"| `{flags}` | {text} |" for flags, text in _escaped(records)]:
        yield "\n".join(["| Option | Meaning |", "|---|---|", *rows])


def _escaped(records):
    return [[cell.replace("|", r"\|") for cell in record] for record in records if record]


def python_reference():
    parts = [NOTE, "# Python reference", "[Using it from Python](python.md) has examples."]
    parts[-1] += " A parameter whose type is not given is text or a flag."
    for title, (kind, names) in PUBLIC.items():
        parts += [f"## {title}", inspect.getdoc(kind)]
        for name in names or vars(kind):
            if not name.startswith("_") or (names and name == "__init__"):
                parts += _method(title if name == "__init__" else name, getattr(kind, name))
    for kind in (Settings, PlanOptions):
        fields = inspect.get_annotations(kind)
        listed = "\n".join(
            f"{name}: {_short(inspect.formatannotation(a))}" for name, a in fields.items()
        )
        parts += [f"## {kind.__name__}", inspect.getdoc(kind), f"```text\n{listed}\n```"]
    return "\n\n".join(parts) + "\n"


def _method(name, function):
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())[1:]
    shown = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    types = ", ".join(
        f"`{each.name}: {_short(inspect.formatannotation(each.annotation))}`"
        for each in parameters
        if each.annotation not in (str, str | None, bool)
    )
    call = re.sub(r"=<function .*?>", "=…", str(inspect.Signature(shown)))
    result = _short(inspect.formatannotation(signature.return_annotation))
    returns = "" if result == "None" else f" -> {result}"
    return [
        f"### `{name}{call}{returns}`",
        *filter(None, [function.__doc__ and inspect.getdoc(function), types]),
    ]


def _short(annotation):
    return re.sub(r"\b(?:\w+\.)+(?=\w)|\*<class |['>]", "", annotation)


PAGES = {"commands.md": command_reference, "python-reference.md": python_reference}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write(), encoding="utf-8")
