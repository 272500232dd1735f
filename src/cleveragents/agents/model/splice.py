"""Editing a file as text while every byte that the edit does not touch stays as it is.

A model is shown a file with plain line ends, no byte order mark, and U+FFFD for each byte that is
not UTF-8. It edits what it was shown, and only the difference is spliced into the real bytes.
"""

import re
from codecs import BOM_UTF8
from difflib import unified_diff
from itertools import chain, repeat

from cleveragents.agents.model.files import ToolError

UNKNOWN = "\ufffd"
RAW_BYTE = re.compile("[\udc80-\udcff]")
SHOWN_AS_UNKNOWN = re.compile("[\udc80-\udcff\ufffd]")
LINE_END = re.compile("\r?\n")


def shown(content: bytes) -> str:
    return RAW_BYTE.sub(UNKNOWN, _exact(content)).replace("\r\n", "\n")


def lines_of(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, it counts them as git and editors do."""
    return re.findall(".*\n|.+", text)


def rewritten(content: bytes, text: str) -> bytes:
    """`text` as the whole of a file that held `content`, in that file's conventions."""
    return _spliced(content, shown(text.encode())) if content else text.encode()


def diff(path: str, before: bytes | None, after: bytes) -> str:
    names = ("/dev/null" if before is None else f"a/{path}", f"b/{path}")
    lines = unified_diff(lines_of(shown(before or b"")), lines_of(shown(after)), *names)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _exact(content: bytes) -> str:
    return content.removeprefix(BOM_UTF8).decode(errors="surrogateescape")


def _spliced(content: bytes, wanted: str) -> bytes:
    exact, text = _exact(content), shown(content)
    head = _shared_length(text, wanted)
    tail = _shared_length(text[head:][::-1], wanted[head:][::-1])
    start, end = _offset(exact, head), _offset(exact, len(text) - tail)
    middle = wanted[head : len(wanted) - tail]
    if RAW_BYTE.search(exact):
        middle = _with_raw_bytes(middle, exact[start:end])
    nearest = LINE_END.search(exact, end) or LINE_END.search(exact)
    ends = chain(LINE_END.findall(exact, start, end), repeat(nearest[0] if nearest else "\n"))
    middle = re.sub("\n", lambda _: next(ends), middle)
    mark = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
    return mark + (exact[:start] + middle + exact[end:]).encode(errors="surrogateescape")


def _shared_length(one: str, other: str) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _offset(exact: str, shown_offset: int) -> int:
    offset = shown_offset
    for pair in re.finditer("\r\n", exact):
        if pair.start() >= offset:
            break
        offset += 1
    return offset


def _with_raw_bytes(new: str, replaced: str) -> str:
    """Put back the bytes that were shown as unknown. The file's encoding is never guessed."""
    originals = SHOWN_AS_UNKNOWN.findall(replaced)
    if new.count(UNKNOWN) not in (0, len(originals)) or not new.replace(UNKNOWN, "").isascii():
        raise ToolError(
            f"The file is not UTF-8. Add only ASCII and leave each {UNKNOWN} in place, "
            "or use a command."
        )
    return re.sub(UNKNOWN, lambda _: originals.pop(0), new)
