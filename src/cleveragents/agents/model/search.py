"""Finding files and lines with `git grep`, which is quick, knows .gitignore and follows no link."""

import glob
import os
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from cleveragents.agents.model.files import ROOT, Files, ToolError
from cleveragents.sandbox import process

SEARCH_SECONDS = 30
MOST_FOUND, LINE_CHARS, MOST_OUTPUT_CHARS = 200, 240, 2_000_000
MATCH = re.compile("([^\0]+)\0([0-9]+)\0(.*)\n")
# The agent can write the workspace's .git, so git is told that there is no repository.
NO_REPOSITORY = {"GIT_DIR": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C.UTF-8"}
MATCHES_NOTHING = "a^"


def search(
    files: Files, pattern: str, path: PurePosixPath, names: str, should_stop: Callable[[], bool]
) -> str:
    """The lines under `path` that match `pattern`, or with no pattern the files there."""
    files.real(path).stat()  # A path that does not exist is an error, not an empty result.
    if ".." in PurePosixPath(names).parts or names.startswith("/"):
        raise ToolError("`glob` matches names under `path`, as in *.py.")
    base = files.dependency_of(path) or ROOT
    within = path.relative_to(base)
    wanted = PurePosixPath(glob.escape(str(within)), "**", names)
    arguments = [
        *(["--exclude-standard"] if base == ROOT else []),
        *(["-nIe", pattern] if pattern else ["-Le", MATCHES_NOTHING]),
        "--",
        f":(glob){wanted}" if names and files.real(path).is_dir() else f":(literal){within}",
    ]
    output, is_whole = _grep(files, base, arguments, should_stop)
    if pattern:
        found = [
            (base / name, f":{number}:{line.rstrip()[:LINE_CHARS]}")
            for name, number, line in MATCH.findall(output)
        ]
    else:
        found = [(base / name, "") for name in output.split("\0")[:-1]]
    lines = [f"{name}{rest}" for name, rest in found if not files.is_hidden(name)]
    if len(lines) > MOST_FOUND or not is_whole:
        lines[MOST_FOUND:] = ["[There is more. Narrow the search.]"]
    return "\n".join(lines) or "Nothing found."


def _grep(
    files: Files, base: PurePosixPath, arguments: list[str], should_stop: Callable[[], bool]
) -> tuple[str, bool]:
    chunks: list[str] = []
    outcome = process.run(
        process.Launch(
            ["git", "grep", "--no-index", "-zE", *arguments],
            files.real(base),
            NO_REPOSITORY | {"PATH": os.environ.get("PATH", os.defpath)},
        ),
        timeout_seconds=SEARCH_SECONDS,
        on_output=chunks.append,
        should_stop=lambda: should_stop() or sum(map(len, chunks)) > MOST_OUTPUT_CHARS,
    )
    if outcome.exit_code not in (0, 1, None):
        raise ToolError(outcome.output.strip().rpartition("\n")[2])
    return "".join(chunks), outcome.exit_code is not None
