"""Finding the text that an edit replaces, and saying what became of it."""

import re
from difflib import SequenceMatcher

from cleveragents.agents.model.files import ToolError
from cleveragents.agents.model.splice import lines_of, replaced, shown

LINES_AROUND, MOST_LINES_SHOWN, MOST_PLACES_NAMED = 2, 40, 10
MOST_LINES_COMPARED, NEAR_ENOUGH = 20_000, 0.6


def edited(content: bytes, old: str, new: str, *, everywhere: bool = False) -> tuple[bytes, str]:
    """`content` with `old` replaced, and the result for the model."""
    text, old, new = shown(content), old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old and text:
        raise ToolError(
            "`old` is empty. To add text, repeat the line beside it in `old` and `new`."
        )
    pattern = re.escape(old) if everywhere else f"(?={re.escape(old)})"
    starts = [found.start() for found in re.finditer(pattern, text)]
    if not starts:
        raise ToolError(f"`old` is not in the file. {_nearest(text, old)}")
    numbers = [text.count("\n", 0, start) + 1 for start in starts[:MOST_PLACES_NAMED]]
    places = f"{len(starts)} times, at lines {', '.join(map(str, numbers))}"
    places += "…" * (len(starts) > len(numbers))
    if len(starts) > 1 and not everywhere:
        raise ToolError(
            f"`old` is in the file {places}. Include more lines around it, or set `all`."
        )
    after = replaced(content, [(start, start + len(old)) for start in starts], new)
    if len(starts) > 1:
        return after, f"Replaced {places}."
    last = numbers[0] + new.rstrip("\n").count("\n") + LINES_AROUND
    return after, f"Done.\n{numbered(lines_of(shown(after)), numbers[0] - LINES_AROUND, last)}"


def numbered(lines: list[str], first: int, last: int) -> str:
    rows = [f"{n}\t{lines[n - 1]}" for n in range(max(first, 1), min(last, len(lines)) + 1)]
    if len(rows) > MOST_LINES_SHOWN:
        rows[MOST_LINES_SHOWN // 2 : -MOST_LINES_SHOWN // 2] = ["…\n"]
    return "".join(rows)


def _nearest(text: str, old: str) -> str:
    lines, wanted = lines_of(text), lines_of(old.strip("\n"))
    bare, sought = ["".join(line.split()) for line in lines], ["".join(w.split()) for w in wanted]
    starts = range(min(len(lines), MOST_LINES_COMPARED))
    anchor = max(range(len(sought)), key=lambda n: len(sought[n]), default=0)
    matcher = SequenceMatcher(None, b=sought[anchor][:200] if sought else "")

    def likeness(start: int) -> float:
        window = bare[start : start + len(sought)]
        matcher.set_seq1(window[anchor][:200] if anchor < len(window) else "")
        alike = matcher.ratio() if matcher.quick_ratio() >= NEAR_ENOUGH else 0
        return alike + sum(map(str.__eq__, window, sought)) / max(len(sought), 1)

    best = max(starts, key=likeness, default=0)
    if not lines or likeness(best) < NEAR_ENOUGH:
        return "Nothing in it is close. Read it again."
    is_spacing = bare[best : best + len(sought)] == sought
    how = "These lines differ only in whitespace, such as tabs" if is_spacing else "The closest is"
    return f"{how}:\n{numbered(lines, best + 1, best + len(wanted))}"
