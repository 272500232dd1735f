"""Editing a file as text while every byte that the edit does not touch stays as it is.

A model is shown a file with plain line ends, no byte order mark, and U+FFFD for each byte that is
not UTF-8. It edits what it was shown, and only that part is spliced into the real bytes.
"""

import re
from bisect import bisect_left
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Sequence
from difflib import get_close_matches, unified_diff

from cleveragents.agents.model.files import ToolError

UNKNOWN = "\ufffd"
LINES_COMPARED = 20
RAW_BYTE = re.compile("[\udc80-\udcff]")
WORD = re.compile(r"(?:\w|[^\0-\x7f])+")
LINE_END = re.compile("\r*\n")


def shown(content: bytes) -> str:
    return _as_shown(_exact(content))


def lines_of(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, it counts them as git and editors do."""
    return re.findall(".*\n|.+", text)


def replaced(content: bytes, spans: Sequence[tuple[int, int]], new: str) -> bytes:
    """`content` with `new` for each span of what was shown. No byte outside them changes."""
    exact, pieces, done = _exact(content), [], 0
    is_utf8, pairs = not RAW_BYTE.search(exact), _line_end_pairs(exact)
    for span in spans:
        start, end = (offset + bisect_left(pairs, offset) for offset in span)
        if start and RAW_BYTE.match(exact[start - 1]) and exact[start : start + 1] >= "@":
            raise ToolError(f"That may be half of a character. Include the {UNKNOWN} before it.")
        nearest = LINE_END.search(exact, start) or LINE_END.search(exact)
        usual_end = nearest[0] if nearest else "\n"
        pieces += [exact[done:start], _in_the_manner_of(exact[start:end], new, usual_end, is_utf8)]
        done = end
    mark = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
    return mark + "".join((*pieces, exact[done:])).encode(errors="surrogateescape")


def rewritten(content: bytes, text: str) -> bytes:
    """`text` as the whole of a file that held `content`, in that file's conventions."""
    if not content:
        return text.encode()
    return replaced(content, [(0, len(shown(content)))], shown(text.encode()))


def diff(path: str, before: bytes | None, after: bytes) -> str:
    names = ("/dev/null" if before is None else f"a/{path}", f"b/{path}")
    lines = unified_diff(lines_of(shown(before or b"")), lines_of(shown(after)), *names)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _exact(content: bytes) -> str:
    return content.removeprefix(BOM_UTF8).decode(errors="surrogateescape")


def _as_shown(exact: str) -> str:
    return LINE_END.sub("\n", RAW_BYTE.sub(UNKNOWN, exact))


def _line_end_pairs(exact: str) -> list[int]:
    """The place, in what is shown, of each carriage return that is left out."""
    return [pair.start() - number for number, pair in enumerate(re.finditer("\r(?=\r*\n)", exact))]


def _in_the_manner_of(old: str, new: str, usual_end: str, is_utf8: bool) -> str:
    """A line that stays has its own bytes. Any other ends as the old one most like it did."""
    old_lines, new_lines = lines_of(old), lines_of(new)
    forms: dict[str, deque[str]] = {}
    for line in old_lines:
        forms.setdefault(_as_shown(line), deque()).append(line)
    counts, result = Counter(new_lines), []
    is_certain = {
        text: len(each) == counts[text] or len({line.rstrip("\r\n") for line in each}) == 1
        for text, each in forms.items()
    }
    is_mixed = len(set(LINE_END.findall(old))) > 1

    def most_like(number: int, line: str) -> str:
        if not is_mixed:
            return old
        if len(old_lines) == len(new_lines):
            return old_lines[number]
        near = old_lines[max(0, number - LINES_COMPARED) : number + LINES_COMPARED]
        return next(iter(get_close_matches(line, near, 1)), "")

    for number, line in enumerate(new_lines):
        if is_certain.get(line):
            result.append(forms[line].popleft() if len(forms[line]) > 1 else forms[line][0])
            continue
        ending = LINE_END.search(most_like(number, line))
        text = line if is_utf8 else _with_raw_bytes(line, old)
        result.append(text.replace("\n", ending[0] if ending else usual_end))
    return "".join(result)


def _with_raw_bytes(line: str, old: str) -> str:
    """Each word that is not ASCII must be one of the old. The file's encoding is never guessed."""

    def original(word: re.Match[str]) -> str:
        if word[0].isascii():
            return word[0]
        forms = {each for each in WORD.findall(old) if _as_shown(each) == word[0]}
        if len(forms) != 1:
            raise ToolError(
                f"The file is not UTF-8, so `{word[0]}` cannot be written for certain. Add only "
                f"ASCII, leave words with {UNKNOWN} out of the edit, or use a command."
            )
        return str(forms.pop())

    return WORD.sub(original, line)
