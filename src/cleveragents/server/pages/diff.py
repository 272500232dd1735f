"""A patch as rows of a table: numbered, highlighted, and with the edited part of a line marked."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise, takewhile
from operator import attrgetter, eq
from typing import Literal, NamedTuple

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Keyword, Name, Number, String

from cleveragents.domain.change import FileChange, FileSummary, Version, path_text
from cleveragents.domain.operation import Apply, Selection
from cleveragents.domain.plan import Plan
from cleveragents.presentation.escaping import visible

MOST_ROWS = 5000
MOST_PATCH_BYTES = 1_000_000
# Lexing takes about a second for every 400 KB, and some lexers far longer on one long line.
MOST_LEXED_BYTES = 150_000
LONGEST_LEXED_LINE = 2000

HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
COLOURS = {
    Comment: "comment",
    String: "string",
    Number: "number",
    Keyword: "keyword",
    Name.Tag: "keyword",
    Name.Builtin: "number",
    **dict.fromkeys((Name.Function, Name.Class, Name.Decorator, Name.Attribute), "name"),
}
Kind = Literal["added", "removed", "same", "note"]
KINDS: dict[str, Kind] = {"+": "added", "-": "removed", " ": "same"}


class Span(NamedTuple):
    """Text, and the classes that style it."""

    style: str
    text: str


class Row(NamedTuple):
    kind: Kind
    spans: list[Span]
    before: int | None = None
    after: int | None = None
    left_out: bool = False


class Shown(NamedTuple):
    """`whole` is false if the patch has more than these rows."""

    rows: list[Row]
    whole: bool


class Entry(NamedTuple):
    """A file in the list. `chosen` says whether it has landed, or else whether it is to."""

    position: int
    file: FileSummary
    chosen: bool
    hunks: tuple[int, ...] | None


class _Line(NamedTuple):
    """`styles` has one item for each character of `text`."""

    kind: Kind
    text: str
    styles: list[str]
    before: int | None = None
    after: int | None = None


def choice_of(plan: Plan) -> Selection | None:
    """The part of the change that has landed, or else that someone has chosen, if it is a part."""
    if landed := plan.state.landed:
        return Selection(only=landed.paths, hunks=landed.hunks) if landed.partial else None
    question, operation = plan.state.question, plan.state.operation
    choice = question.selection if question and question.approvals else plan.state.chosen
    choice = operation.selection if isinstance(operation, Apply) else choice
    return choice if choice and choice.is_partial else None


def entries(plan: Plan, start: int = 0, stop: int | None = None) -> list[Entry]:
    files = plan.revision.files[start:stop] if plan.revision else ()
    choice = choice_of(plan) or Selection()
    chosen = set(choice.only)
    return [
        Entry(position, file, not chosen or file.path in chosen, choice.hunks.get(file.path))
        for position, file in enumerate(files, start)
    ]


def line_totals(files: Sequence[FileSummary]) -> tuple[int, int]:
    return sum(map(attrgetter("added"), files)), sum(map(attrgetter("removed"), files))


def file_rows(file: FileChange, patch: bytes, taken: tuple[int, ...] | None = None) -> Shown:
    """`taken` are the numbers of the hunks that were chosen, if only some were."""
    text = patch[:MOST_PATCH_BYTES].decode(errors="surrogateescape")
    lines = text.removesuffix("\n").split("\n")
    lexer = _lexer(os.path.basename(path_text(file.path)))
    parsed = list(
        _parse(lines[:MOST_ROWS], _styles(lexer, file.before), _styles(lexer, file.after))
    )
    _mark_edits(parsed)
    whole = len(lines) <= MOST_ROWS and len(patch) <= MOST_PATCH_BYTES
    rows, hunk = [], -1
    for line in parsed:
        hunk += line.kind == "note" and line.text.startswith("@@")
        left_out = taken is not None and hunk not in taken
        rows.append(Row(line.kind, _spans(line), line.before, line.after, left_out))
    return Shown(rows, whole)


def step_rows(detail: str) -> list[Row]:
    """An agent's own account of an edit, which may be no patch at all, so every line is kept."""
    lines = (
        _Line(KINDS[text[0]], text[1:], [""] * len(text[1:]))
        if text[:1] in KINDS and not text.startswith(("+++ ", "--- "))
        else _Line("note", text, [""] * len(text))
        for text in detail.removesuffix("\n").split("\n")
    )
    return [Row(line.kind, _spans(line)) for line in lines]


def _parse(lines: list[str], old: list[list[str]], new: list[list[str]]) -> Iterator[_Line]:
    """The text comes from the patch alone: highlighting can colour it, but never alter it."""
    before = after = 0
    in_header = True
    for line in lines:
        in_header = line.startswith("diff --git ") or (in_header and not line.startswith("@@"))
        if in_header:
            continue
        if hunk := HUNK.match(line):
            before, after = int(hunk[1]), int(hunk[2])
        if (kind := KINDS.get(line[:1], "note")) == "note":
            yield _Line(kind, line, [""] * len(line))
            continue
        side, number = (old, before) if kind == "removed" else (new, after)
        text, styles = line[1:], side[number - 1] if 0 < number <= len(side) else []
        yield _Line(
            kind,
            text,
            styles if len(styles) == len(text) else [""] * len(text),
            None if kind == "added" else before,
            None if kind == "removed" else after,
        )
        before, after = before + (kind != "added"), after + (kind != "removed")


def _mark_edits(lines: list[_Line]) -> None:
    """Where some lines are replaced by as many, mark the words in which each pair differs."""
    runs = [list(run) for _, run in groupby(lines, lambda line: line.kind)]
    for removed, added in pairwise(runs):
        if (removed[0].kind, added[0].kind) == ("removed", "added") and len(removed) == len(added):
            for pair in zip(removed, added, strict=True):
                old, new = (re.findall(r"\w+|.", line.text) for line in pair)
                head = _shared(old, new)
                tail = _shared(old[len(head) :][::-1], new[len(head) :][::-1])
                start, kept = len("".join(head)), len("".join(tail))
                for line in pair if "".join(head + tail).strip() else ():
                    for at in range(start, len(line.text) - kept):
                        line.styles[at] += " edited"


def _shared(one: list[str], other: list[str]) -> list[str]:
    return [word for word, _ in takewhile(lambda pair: eq(*pair), zip(one, other, strict=False))]


def _spans(line: _Line) -> list[Span]:
    text, styles = line.text, line.styles
    if visible(text) != text:
        styles = [
            style if visible(character) == character else "deceptive"
            for character, style in zip(text, styles, strict=True)
        ]
    if text.endswith("\r"):  # An ordinary line end: shown, but no cause for alarm.
        styles[-1] = f"{line.styles[-1]} comment"
    spans, start = [], 0
    for style, run in groupby(styles):
        end = start + len(list(run))
        spans.append(Span(style.strip(), text[start:end]))
        start = end
    return spans


def _styles(lexer: Lexer | None, version: Version | None) -> list[list[str]]:
    """The colour of each character of each line. A whole file is lexed, since a hunk can begin
    inside a string."""
    if not lexer or not version or len(version.content) > MOST_LEXED_BYTES:
        return []
    text = version.content.decode(errors="surrogateescape")
    if max(map(len, text.split("\n"))) > LONGEST_LEXED_LINE:
        return []
    lines: list[list[str]] = [[]]
    for _, token, value in lexer.get_tokens_unprocessed(text):
        colour = next((COLOURS[kind] for kind in token.split() if kind in COLOURS), "")
        first, *rest = value.split("\n")
        lines[-1] += [colour] * len(first)
        lines += [[colour] * len(part) for part in rest]
    return lines


@lru_cache(maxsize=1024)
def _lexer(name: str) -> Lexer | None:
    kind = find_lexer_class_for_filename(name)
    return kind() if kind else None
