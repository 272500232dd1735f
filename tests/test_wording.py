"""Only the command line's own wording names its options, so that no page can show one."""

import ast
import re
from pathlib import Path

import click

from cleveragents.cli.main import cleveragents

SOURCE = Path(__file__).parent.parent / "src/cleveragents"
FOR_TERMINALS = ("cli", "presentation/next_steps.py", "services/doctor.py", "server/s")


def options_of(command):
    yield from (name for each in command.params for name in each.opts if name.startswith("--"))
    for child in command.commands.values() if isinstance(command, click.Group) else ():
        yield from options_of(child)


def shown_texts(tree):
    """The literal text that is given to an error or a fault, but for its terminal hint."""
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if re.search("Error$|Fault$|notice$|log$", ast.unparse(call.func)):
            named = (each.value for each in call.keywords if each.arg != "terminal_hint")
            parts = (node for value in (*call.args, *named) for node in ast.walk(value))
            yield from (str(node.value) for node in parts if isinstance(node, ast.Constant))


def test_no_error_that_can_reach_a_page_names_an_option():
    options = set(options_of(cleveragents))
    found = [
        (path.name, text)
        for path in SOURCE.rglob("*.py")
        if not str(path.relative_to(SOURCE)).startswith(FOR_TERMINALS)
        for text in shown_texts(ast.parse(path.read_text()))
        if options.intersection(re.findall(r"--[\w-]+", text))
    ]
    assert found == []


def test_no_face_reaches_the_store_through_the_installation():
    faces = (path for face in ("cli", "server", "worker") for path in (SOURCE / face).rglob("*.py"))
    assert [path.name for path in faces if re.search(r"\.store\b", path.read_text())] == []
