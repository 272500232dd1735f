"""Finding files and lines with `git grep`, which is quick, knows .gitignore and follows no link.

Patterns are Perl's and globs have braces, which is what a model that knows ripgrep writes.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from cleveragents.agents.model.calls import Search
from cleveragents.agents.model.commands import GIT, Commands
from cleveragents.agents.model.files import ROOT, Files, ToolError
from cleveragents.agents.model.splice import UNKNOWN

MOST_FOUND, LINE_CHARS, MOST_GLOBS = 200, 240, 64
# A name and a line's number, then a column if the line matches, and then its text.
LINE = re.compile("^([^\0\n]+)\0([0-9]+)\0(?:([0-9]+)\0)?(.*)\n", re.MULTILINE)
BRACES = re.compile(r"\{([^{}]*)\}")
# The agent can write the workspace's .git, so git is told that there is no repository.
NO_REPOSITORY = f"GIT_DIR={os.devnull} GIT_CONFIG_GLOBAL={os.devnull}"
MATCHES_NOTHING = "a^"
BYTE_ORDER_MARK = "\ufeff"
# Quoted text, a class, an escape, or any other character of a pattern.
TOKEN = re.compile(
    r"\\Q.*?(?:\\E|$)|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\\[bpP]\{[^}]*\}|\\.|.", re.DOTALL
)
# What a model means by these, having been shown a file with plain line ends and no mark.
AS_SHOWN = {
    **dict.fromkeys(("^", r"\A"), f"(?:^|(?<=^{BYTE_ORDER_MARK}))"),
    **dict.fromkeys(("$", r"\z", r"\Z"), r"(?=\r*$)"),
    **dict.fromkeys((r"\b{start}", r"\b{end}"), r"\b"),
    r"\<": r"(?:\b|<)",
    r"\>": r"(?:\b|>)",
    UNKNOWN: ".",
}


def search(files: Files, commands: Commands, path: PurePosixPath, query: Search) -> str:
    """The lines under `path` that match, or with no pattern the files there.

    What git ignores is searched only below a `path` that was named, if nothing else has a match.
    """
    if ".." in PurePosixPath(query.glob).parts or query.glob.startswith("/"):
        raise ToolError("`glob` matches names under `path`, as in *.py.")
    if {"\n", r"\n"}.intersection(TOKEN.findall(query.pattern)):
        raise ToolError("A pattern matches within one line. Search for a part, with `after`.")
    files.real(path).stat()  # A path that does not exist is an error, not an empty result.
    grep = _Grep(files, commands, _pathspecs(path, query.glob if files.real(path).is_dir() else ""))
    found = grep.lines(query)
    if not found and path != ROOT:
        found = grep.lines(query, with_ignored=True)
    if not (found or grep.lines(Search(), with_ignored=path != ROOT)):
        return "No file there matches `glob`." if query.glob else "There is no file there."
    if not found and files.real(path).is_file():
        files.read(path)  # Which says so if the file is binary, and was passed over.
    lines = list(_printed([each for each in found if not files.is_hidden(each.path)], query))
    if len(lines) > MOST_FOUND or not grep.is_whole:
        lines[MOST_FOUND:] = ["[There is more. Narrow the search.]"]
    return "\n".join(lines) or "Nothing found."


class Found(NamedTuple):
    """A file, or a line of it. Only a line that matches has a `column`."""

    path: PurePosixPath
    number: str = ""
    column: str = ""
    text: str = ""


class _Grep:
    def __init__(self, files: Files, commands: Commands, pathspecs: list[str]) -> None:
        self._git, self._commands = shlex.join([GIT, "-C", str(files.root)]), commands
        self._wanted, self.is_whole = shlex.join(pathspecs), True

    def lines(self, query: Search, *, with_ignored: bool = False) -> list[Found]:
        if not query.pattern:
            names = self._run(["-Le", MATCHES_NOTHING], "C", with_ignored).split("\0")[:-1]
            return [Found(PurePosixPath(name)) for name in names]
        around = (f"-B{query.context}", f"-A{max(query.context, query.after)}")
        pattern = TOKEN.sub(lambda token: AS_SHOWN.get(token[0], token[0]), query.pattern)
        # As UTF-8, a pattern cannot cross a byte that is not. So it is then tried byte by byte.
        for locale, options in (("C.UTF-8", "(*UCP)"), ("C", "")):
            words = ["-nIP", "--column", *around, "-e", options + pattern]
            if found := LINE.findall(self._run(words, locale, with_ignored)):
                break
        return [Found(PurePosixPath(name), *rest) for name, *rest in found]

    def _run(self, options: list[str], locale: str, with_ignored: bool) -> str:
        """`--exclude-standard` also passes over a tracked file that `.gitignore` matches."""
        grep, wanted = self._grep(options, locale), self._wanted
        tracked = f"{self._git} ls-files -zci --exclude-standard -- {wanted}"
        in_those = f"command -p xargs -0r env GIT_LITERAL_PATHSPECS=1 {grep} --"
        usual = f"{{ {tracked} | {in_those}; }} 2>/dev/null; {grep} --exclude-standard -- {wanted}"
        script = f"{grep} -- {wanted}" if with_ignored else usual
        output, self.is_whole = self._commands.read_from(script)
        return output

    def _grep(self, options: list[str], locale: str) -> str:
        words = shlex.join(["grep", "--no-index", "--no-color", "-z", *options])
        return f"{NO_REPOSITORY} LC_ALL={locale} {self._git} {words}"


def _pathspecs(path: PurePosixPath, names: str) -> list[str]:
    """A glob may start from `path` or from the root, and one that begins with `!` leaves out.

    It may name a folder, and its brackets may be part of a name, as in `[id]`.
    """
    items = [each.strip() for text in _without_braces(names) for each in (text, *text.split(","))]
    wanted, unwanted = list[str](), list[str]()
    for item in filter(None, dict.fromkeys(items)):
        inside = item.removeprefix("!").removeprefix("./").removeprefix(f"{path}/")
        inside = re.sub(r"\*\*(?=[^/*])", "**/*", inside)
        for spelling in dict.fromkeys((inside, inside.replace("[", "[[]"))):
            pattern = PurePosixPath(glob.escape(str(path)), "**", spelling)
            (unwanted if item.startswith("!") else wanted).extend((f"{pattern}", f"{pattern}/**"))
    included = [f":(glob){each}" for each in wanted] or [f":(literal){path}"]
    return [*included, *(f":(exclude,glob){each}" for each in unwanted)]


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


def _printed(found: list[Found], query: Search) -> Iterator[str]:
    """As ripgrep prints them. With context, a file is named once."""
    for path, lines in groupby(found, lambda each: each.path):
        if has_heading := bool(query.context or query.after or not query.pattern):
            yield str(path)
        for line in lines if query.pattern else ():
            head = f"{line.number}{':' if line.column else '-'}"
            yield (head if has_heading else f"{path}:{head}") + _around_the_match(line)


def _around_the_match(line: Found) -> str:
    text = line.text.rstrip().removeprefix(BYTE_ORDER_MARK)
    at = len(text.encode()[: int(line.column or 0)].decode(errors="ignore"))
    start = max(0, min(at - LINE_CHARS // 3, len(text) - LINE_CHARS))
    end = start + LINE_CHARS
    return "…" * bool(start) + text[start:end] + "…" * (len(text) > end)
