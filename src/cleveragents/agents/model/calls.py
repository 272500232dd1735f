"""The tools as a model is told of them, and reading its calls, however loosely it makes them."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from cleveragents.agents.model.files import ToolError

Positive = Annotated[int, Meta(ge=1)]
CALL_MARKUP = re.compile(r"<\|?tool_call|<function[=_ ]|\[TOOL_CALLS\]|<invoke name=|<\|python_tag")
CALL_AS_JSON = re.compile(r'"name"\s*:\s*"([\w-]+)"\s*,\s*"(arguments|parameters|input)"\s*:')


# These docstrings are what the model reads, in every request.
class Read(Struct, frozen=True, forbid_unknown_fields=True):
    """Read a text file with line numbers, or look at an image. By default up to 2000 lines from
    line `start`. A folder is listed. Read whole functions, and several files in one reply."""

    path: str
    start: Positive = 1
    lines: Positive = 2000


class Search(Struct, frozen=True, forbid_unknown_fields=True):
    """Find lines by regular expression, as ripgrep does. Begin with (?i) to ignore case. `glob`
    picks files, as in *.{ts,tsx} or !tests. `context` adds that many lines around each match, and
    `after` only below it, which often spares a read. With no pattern it lists files. Ignored files
    are searched only if `path` names them."""

    pattern: str = ""
    path: str = "."
    glob: str = ""
    context: Annotated[int, Meta(ge=0, le=100)] = 0
    after: Annotated[int, Meta(ge=0, le=200)] = 0


class Edit(Struct, frozen=True, forbid_unknown_fields=True):
    """Replace `old` with `new`. `old` must match exactly, with its indentation and without line
    numbers, and only once unless `all` is set. The result shows the new lines, so do not read them
    again."""

    path: str
    old: str
    new: str
    all: bool = False


class Write(Struct, frozen=True, forbid_unknown_fields=True):
    """Create a file and its folders, or replace a whole file."""

    path: str
    content: str


class Run(Struct, frozen=True, forbid_unknown_fields=True):
    """Run a bash command with no input, for up to `seconds` (300). The project's own tools are on
    the PATH. Long output is trimmed, so do not hide an exit code behind `| tail`. `cd` and
    variables do not carry over. A process started with & keeps running until a command times out,
    has `network` or waits for a person: send its output to a file. Set `network` only for a host
    that you were not given."""

    command: str
    network: bool = False
    seconds: Positive = 300


class Propose(Struct, frozen=True, forbid_unknown_fields=True):
    """Submit your strategy. `summary`: the cause and the fix. `paths`: each file that you will
    change. `questions`: only what the code cannot tell you and would alter the work, each with the
    answer that you will assume."""

    summary: str
    steps: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()


class Skill(Struct, frozen=True, forbid_unknown_fields=True):
    """Read one of the listed skills, before work that its description fits."""

    name: str


Call = Read | Search | Edit | Write | Run | Propose | Skill
TOOLS: dict[str, type[Call]] = {
    tool.__name__.lower(): tool for tool in (Read, Search, Edit, Write, Run, Propose, Skill)
}


def definition(name: str) -> ToolDefinition:
    schema = msgspec.json.schema(TOOLS[name])["$defs"][TOOLS[name].__name__]
    properties = {
        field: {key: value for key, value in about.items() if key in ("type", "items")}
        for field, about in schema["properties"].items()
    }
    parameters = {"type": "object", "properties": properties, "required": schema["required"]}
    return ToolDefinition(
        name=name,
        description=" ".join(schema["description"].split()),
        parameters_json_schema=parameters,
        strict=False,
    )


def parsed(call: ToolCallPart, offered: Collection[str]) -> Call:
    """Small models send null for what they leave out, and numbers and lists as strings."""
    if call.tool_name not in offered:
        raise ToolError(f"There is no such tool. The tools are: {', '.join(offered)}.")
    tool = TOOLS[call.tool_name]
    lists = {field.name for field in msgspec.structs.fields(tool) if field.default == ()}
    given = {
        name: _as_list(value) if name in lists and isinstance(value, str) else value
        for name, value in call.args_as_dict(raise_if_invalid=True).items()
        if value is not None
    }
    result: Call = msgspec.convert(given, tool, strict=False)
    return result


def is_a_call_in_words(text: str, offered: Collection[str]) -> bool:
    """Whether a reply is a tool call that its server failed to recognise, and so no report."""
    named = (name for name, _ in CALL_AS_JSON.findall(text))
    return bool(CALL_MARKUP.search(text)) or any(name in offered for name in named)


def _as_list(text: str) -> Any:
    with suppress(ValueError):
        if isinstance(items := json.loads(text), list):
            return items
    return [line.strip() for line in text.splitlines() if line.strip()]
