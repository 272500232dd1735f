"""Finding files and lines with `git grep`, which is quick, knows .gitignore and follows no link.

Patterns are Perl's and globs have braces, which is what a model that knows ripgrep writes.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from cleveragents.agents.model.commands import GIT, Commands
from cleveragents.agents.model.files import ROOT, Files, ToolError

MOST_FOUND, LINE_CHARS, MOST_GLOBS = 200, 240, 64
# A name and a line's number, then a column if the line matches, and then its text.
LINE = re.compile("^([^\0\n]+)\0([0-9]+)\0(?:([0-9]+)\0)?(.*)\n", re.MULTILINE)
BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
# The agent can write the workspace's .git, so git is told that there is no repository.
NO_REPOSITORY = f"GIT_DIR={os.devnull} GIT_CONFIG_GLOBAL={os.devnull} LC_ALL=C.UTF-8"
MATCHES_NOTHING = "a^"


def search(
    files: Files, commands: Commands, pattern: str, path: PurePosixPath, names: str, context: int
) -> str:
    """The lines under `path` that match `pattern`, or with no pattern the files there.

    What git ignores is searched only if `path` itself is ignored.
    """
    if ".." in PurePosixPath(names).parts or names.startswith("/"):
        raise ToolError("`glob` matches names under `path`, as in *.py.")
    is_folder = files.real(path).is_dir() or not files.real(path).stat()
    mode = ["-nIP", "--column", f"-C{context}", "-e", pattern] if pattern else []
    wanted = _pathspecs(path, names if is_folder else "")

    def grep(*options: str) -> tuple[str, bool]:
        words = [GIT, "-C", str(files.root), "grep", "--no-index", "--no-color", "-z", *options]
        return commands.read_from(f"{NO_REPOSITORY} {shlex.join([*words, '--', *wanted])}")

    listing = ("-Le", MATCHES_NOTHING)
    ignoring = ["--exclude-standard"]
    output, is_whole = grep(*ignoring, *(mode or listing))
    if not output and not (mode and grep(*ignoring, *listing)[0]):
        if path == ROOT or not grep(*listing)[0]:
            return "No file there matches `glob`." if names else "There is no file there."
        output, is_whole = grep(*(mode or listing))
    found = _lines(output) if pattern else ((name, "") for name in output.split("\0")[:-1])
    lines = [name + rest for name, rest in found if not files.is_hidden(PurePosixPath(name))]
    if len(lines) > MOST_FOUND or not is_whole:
        lines[MOST_FOUND:] = ["[There is more. Narrow the search.]"]
    return "\n".join(lines) or "Nothing found."


def _pathspecs(path: PurePosixPath, names: str) -> list[str]:
    """A glob may start from `path` or from the root, and one that begins with `!` leaves out."""
    is_negated, whole = names.startswith("!"), [f":(literal){path}"]
    inside = (each.removeprefix("./") for each in _without_braces(names.removeprefix("!")))
    globs = [
        PurePosixPath(glob.escape(str(path)), "**", each.removeprefix(f"{path}/"))
        for each in inside
    ]
    if is_negated:
        return [*whole, *(f":(exclude,glob){each}{end}" for each in globs for end in ("", "/**"))]
    return [f":(glob){each}" for each in globs] if names else whole


def _without_braces(pattern: str) -> list[str]:
    ahead, plain = [pattern], list[str]()
    while ahead and len(ahead) + len(plain) <= MOST_GLOBS:
        if found := BRACES.search(text := ahead.pop()):
            ahead += (text[: found.start()] + w + text[found.end() :] for w in found[1].split(","))
        else:
            plain.append(text)
    if ahead:
        raise ToolError(f"`glob` stands for more than {MOST_GLOBS} patterns.")
    return plain


def _lines(output: str) -> Iterator[tuple[str, str]]:
    """As grep prints them. Of a long line, the part around its match is shown."""
    for name, number, column, text in LINE.findall(output):
        at = len(text.encode()[: int(column or 0)].decode(errors="ignore"))
        start = max(0, at - LINE_CHARS // 3) if len(text) > LINE_CHARS else 0
        shown = "…" * bool(start) + text.rstrip()[start : start + LINE_CHARS]
        shown += "…" * (len(text.rstrip()) > start + LINE_CHARS)
        yield name, f":{number}:{shown}" if column else f"-{number}-{shown}"
