"""The part of a failed check's output that says what failed."""

import re
from itertools import islice

# The surest signs come first.
SIGNS_OF_FAILURE = (
    re.compile(
        r"\b(FAIL(ED|URE)?|ERROR|Failed|panicked)\b|(?i:\b(error|fatal)( ?\[?[A-Z]{1,2}\d+\]?)?:)"
        r"|^\s*(not ok\b|npm (error|ERR!)|E  |[✕✗✖●]|\d+\) )|\*\*\* "
    ),
    re.compile(r"\w(Error|Exception)\b|\bTraceback\b"),
)
PASSING = re.compile(r"^\s*(ok\b|[✓✔]|PASS\b|# Subtest)|\bPASSED\b|\.\.\. ok$")
FAILED_OUTPUT_LINES = 120
LINES_AFTER = 2
LONGEST_LINE_CHARS = 400


def failure_lines(output: str, most_lines: int) -> list[str]:
    """The first lines that name a failure, each with what follows it, and then the last lines."""
    lines = output.rstrip().splitlines()
    if len(lines) <= most_lines:
        return list(map(_clipped, lines))
    chosen = set(range(len(lines) - most_lines // 3, len(lines)))
    suspects = {
        n: line[:LONGEST_LINE_CHARS] for n, line in enumerate(lines) if not PASSING.search(line)
    }
    found = (n for sign in SIGNS_OF_FAILURE for n, line in suspects.items() if sign.search(line))
    naming = list(islice(found, most_lines))
    following = [n + step for n in naming for step in range(1, LINES_AFTER + 1)]
    half = most_lines // 2
    for number in (*naming[:half], *following, *naming[half:], *reversed(range(len(lines)))):
        if len(chosen) >= most_lines:
            break
        chosen.add(min(number, len(lines) - 1))
    shown = []
    for number in sorted(chosen):
        shown += ["…"] if number and number - 1 not in chosen else []
        shown.append(_clipped(lines[number]))
    return shown


def _clipped(line: str) -> str:
    return line if len(line) <= LONGEST_LINE_CHARS else f"{line[:LONGEST_LINE_CHARS]}…"
