"""From an ACP tool call to the step that a gate is asked about."""

import json
import os
import shlex
from difflib import unified_diff
from pathlib import Path
from typing import Any

from acp.schema import FileEditToolCallContent, ToolCallUpdate

from cleveragents.agents.job import Job
from cleveragents.domain.gate import Step
from cleveragents.domain.profile import Gate

EDITS = ("edit", "delete", "move")


def step_of(call: ToolCallUpdate, job: Job) -> Step:
    """The same call always gives an equal step, and a call that does something else does not."""
    given = call.raw_input if isinstance(call.raw_input, dict) else {}
    title = call.title or call.name or "an unnamed tool"
    if call.kind in EDITS:
        paths = tuple(_name(path, job) for path in _paths(call))
        names = ", ".join(paths)
        text = names if call.kind == "edit" else f"{call.kind} {names}"
        detail = _diff(call, job) or _as_text(call.raw_input)
        return Step(Gate.EDIT_FILE, text if paths else title, detail, paths, opaque=not paths)
    if call.kind == "execute" and (command := given.get("command")):
        line = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
        return Step(Gate.RUN_COMMAND, line, _elsewhere(given, job))
    gate = Gate.USE_NETWORK if call.kind == "fetch" else Gate.RUN_COMMAND
    return Step(gate, title, _as_text(call.raw_input), opaque=True)


def objection(call: ToolCallUpdate, job: Job, *, executing: bool) -> str | None:
    """Why a call is refused without asking anybody, if it is."""
    names = [_name(path, job) for path in _paths(call)]
    if call.kind == "switch_mode":
        return "The mode is fixed. Go on in this one."
    if job.private_paths.intersection(names):
        return "That file is private to the project's own commands."
    if call.kind in EDITS and not executing:
        return "Nothing can be changed yet. Say what you would do, and wait for approval."
    if call.kind in EDITS and any(map(os.path.isabs, names)):
        return "Only files inside the project can be changed."
    return None


def _paths(call: ToolCallUpdate) -> list[str]:
    return list(dict.fromkeys(place.path for place in (*_changes(call), *(call.locations or ()))))


def _changes(call: ToolCallUpdate) -> list[FileEditToolCallContent]:
    return [part for part in call.content or () if isinstance(part, FileEditToolCallContent)]


def _name(path: str, job: Job) -> str:
    """A path from the workspace's root, or an absolute one if it lies outside."""
    sandbox = job.sandbox
    # Links in a confined workspace mean something only inside, where they cannot lead out.
    normal = os.path.normpath if sandbox.confined else os.path.realpath
    root = Path(normal(sandbox.root))
    full = Path(normal(root / sandbox.layout.folder / path))
    return str(full.relative_to(root) if full.is_relative_to(root) else full)


def _diff(call: ToolCallUpdate, job: Job) -> str:
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for change in _changes(call)
        for line in unified_diff(
            (change.old_text or "").splitlines(keepends=True),
            change.new_text.splitlines(keepends=True),
            os.devnull if change.old_text is None else f"a/{_name(change.path, job)}",
            f"b/{_name(change.path, job)}",
        )
    )


def _elsewhere(given: dict[str, Any], job: Job) -> str:
    """Where a command runs, if that is not the folder that the work began in."""
    folder = _name(str(given.get("cwd") or given.get("workdir") or "."), job)
    return "" if folder == _name(".", job) else f"in {folder}"


def _as_text(raw_input: object) -> str:
    return json.dumps(raw_input, ensure_ascii=False, indent=2, sort_keys=True) if raw_input else ""
