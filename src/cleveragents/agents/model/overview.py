"""The state of the repository and its layout, which spare a model its first few turns."""

import shlex
from collections import Counter
from contextlib import suppress

from cleveragents.agents.model.commands import GIT, Commands
from cleveragents.agents.model.files import Files, ToolError

MOST_STATUS_LINES, DEEPEST = 20, 6


def overview(files: Files, commands: Commands, most_chars: int) -> str:
    git = shlex.join([GIT, "-C", str(files.root), "-c", "core.quotePath=false"])
    with suppress(ToolError):
        status = commands.read_from(f"{git} status --short --branch")[0].splitlines()
        if len(status) > MOST_STATUS_LINES:
            status[MOST_STATUS_LINES:] = [f"[{len(status) - MOST_STATUS_LINES} more]"]
        log = commands.read_from(f"{git} log -3 --format='%h %<(72,trunc)%s' 2>/dev/null || :")[0]
        paths = commands.read_from(f"{git} ls-files -co --exclude-standard")[0].splitlines()
        sections = {
            "git status (any edits are the person's; keep them)": status,
            "git log": list(map(str.rstrip, log.splitlines())),
            "Files": [layout(paths, most_chars)],
        }
        return "\n\n".join("\n".join((f"{k}:", *lines)) for k, lines in sections.items() if lines)
    return ""


def layout(paths: list[str], most_chars: int) -> str:
    """A line for each folder, down to the depth that fits. Deeper ones give a count of files."""
    text = ""
    for depth in range(1, DEEPEST + 1):
        deeper = _to_depth(paths, depth)
        if len(deeper) > most_chars or deeper == text:
            return text or f"{deeper[:most_chars]}…"
        text = deeper
    return text


def _to_depth(paths: list[str], depth: int) -> str:
    split = (path.split("/", depth) for path in paths)
    counts = Counter(
        ("/".join(each[:depth][:-1]), each[:depth][-1], len(each) > depth) for each in split
    )
    folders: dict[str, list[str]] = {}
    for (folder, name, is_folder), count in sorted(counts.items()):
        folders.setdefault(folder or ".", []).append(f"{name}/({count})" if is_folder else name)
    return "\n".join(f"{folder}/: {' '.join(names)}" for folder, names in folders.items())
