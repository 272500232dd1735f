"""Writing to a terminal. Outside text passes through `paint` or `table`, which keep it text."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TextIO

import click

from cleveragents.presentation.escaping import one_line, visible

STYLES = {
    "strong": click.style("", bold=True, reset=False),
    "dim": click.style("", dim=True, reset=False),
    "good": click.style("", fg="green", reset=False),
    "bad": click.style("", fg="red", reset=False),
    "warn": click.style("", fg="yellow", reset=False),
    "busy": click.style("", fg="cyan", reset=False),
    "name": click.style("", fg="cyan", reset=False),
}
RESET = click.style("")
Cell = str | tuple[str, str]
MARGIN = 2  # What a caller may still indent by.
NARROWEST_TEXT = 12


def prepare_streams() -> None:
    """Make the standard streams usable even if they are closed, or cannot carry every letter."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if stream := getattr(sys, name):
            stream.reconfigure(errors="backslashreplace")
        else:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def is_fancy(stream: TextIO) -> bool:
    """Whether to colour and redraw: only on a real terminal, and never under NO_COLOR."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, style: str = "plain") -> str:
    text = visible(text)
    return f"{STYLES[style]}{text}{RESET}" if text and style != "plain" else text


def say(*lines: str, err: bool = False) -> None:
    """Print lines that are already painted."""
    if lines:
        click.echo("\n".join(lines), err=err, color=is_fancy(sys.stderr if err else sys.stdout))


def notice(text: str) -> None:
    say(*wrapped(f"Note: {text}", "warn"), err=True)


def complain(message: str, hint: str | None) -> None:
    say(paint("Error: ", "bad") + paint(message), *(wrapped(hint) if hint else []), err=True)


def page(lines: Iterable[str]) -> None:
    """Print painted lines, through the pager if they overflow a terminal."""
    every = list(lines)
    if sys.stdout.isatty() and sys.stdin.isatty() and len(every) > size().lines - 6:
        os.environ.setdefault("LESS", "FRX")
        click.echo_via_pager("\n".join(every), color=is_fancy(sys.stdout))
    else:
        say(*every)


def size() -> os.terminal_size:
    import shutil

    return shutil.get_terminal_size()


def wrapped(text: str, style: str = "plain", *, head: str = "") -> list[str]:
    """Painted prose that hangs from a painted `head`. On a terminal it breaks between words.

    A `quoted command` stays on one line, so that it can be copied.
    """
    indent = len(click.unstyle(head))
    lines = visible(text).split("\n")
    if sys.stdout.isatty() and (room := size().columns - MARGIN - indent) >= NARROWEST_TEXT:
        lines = [part for line in lines for part in _broken(line, room)]
    first, *rest = (paint(line, style) for line in lines)
    return [line.rstrip() for line in (head + first, *(" " * indent + line for line in rest))]


def _broken(line: str, room: int) -> list[str]:
    parts = [""]
    for word in re.findall(r"\s*(?:`[^`]*`|\S)+", line.rstrip()):
        if parts[-1] and len(parts[-1] + word) > room:
            parts.append(word.lstrip())
        else:
            parts[-1] += word
    return parts


def table(rows: Iterable[Sequence[Cell]], headings: Sequence[str] = ()) -> list[str]:
    """Aligned, painted lines. A cell is text, or text and a style. The last column wraps."""
    head = [[(heading, "dim") for heading in headings]] if headings else []
    styled = [
        [(cell, "plain") if isinstance(cell, str) else cell for cell in row]
        for row in (*head, *rows)
    ]
    cells = [[(one_line(text), style) for text, style in row] for row in styled]
    widths = [max(len(text) for text, _ in column) for column in zip(*cells, strict=True)]
    lines = []
    for *leading, last in cells:
        padded = (
            paint(text, style) + " " * (width - len(text) + 2)
            for (text, style), width in zip(leading, widths, strict=False)
        )
        lines += wrapped(*last, head="".join(padded))
    return lines


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def indented(text: str, style: str = "plain") -> list[str]:
    return [f"  {paint(line, style)}" for line in text.rstrip().split("\n")]


def read_line(prompt: str, *, given_up: Callable[[], bool] = lambda: False) -> str | None:
    """A line typed after the prompt appeared. None at end of input, or once `given_up()`."""
    import select
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed ahead answers nothing.
    click.echo(prompt, nl=False, color=is_fancy(sys.stdout))
    try:
        while not select.select([sys.stdin], [], [], 0.3)[0]:
            if given_up():
                raise EOFError
        line = os.read(sys.stdin.fileno(), 1 << 16).decode(errors="replace")
    except (EOFError, KeyboardInterrupt):
        line = ""
    if not line.endswith("\n"):
        click.echo()
        return None
    return line.strip()
