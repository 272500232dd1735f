"""Showing a plan at work, on standard error."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from cleveragents.cli import report, terminal
from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.plan import Plan
from cleveragents.presentation.escaping import plain_output
from cleveragents.presentation.wording import status

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

OUTPUT_LINES = 6
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
# What the closing report says better, what the spinner shows, and what the person just said.
UNSPOKEN = (
    *(EventKind.ASKED, EventKind.ERRORED, EventKind.STARTED, EventKind.SUSPENDED),
    *(EventKind.APPROVED, EventKind.DENIED, EventKind.REVISED),
)


class Progress:
    """A line for each event. On a terminal, also a spinner over the agent's latest output."""

    def __init__(self, activity: str = "starting") -> None:
        self._live: Live | None = None
        self._activity, self._since = activity, time.monotonic()
        self._lines: deque[str] = deque([""], maxlen=OUTPUT_LINES + 1)

    @contextmanager
    def shown(self) -> Iterator[None]:
        self._start()
        try:
            yield
        finally:
            self._stop()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        self._stop()
        try:
            yield
        finally:
            self._start()

    def update(self, plan: Plan, events: list[Event]) -> None:
        if status(plan) != self._activity and not plan.waiting_on:
            self._activity, self._since = status(plan), time.monotonic()
            self._lines = deque([""], maxlen=OUTPUT_LINES + 1)
        for event in events:
            passed_step = (
                event.kind is EventKind.PASSED and plan.state.owner and not plan.state.operation
            )
            ended = event.kind is EventKind.COMPLETED and plan.is_terminal
            if event.kind not in UNSPOKEN and not passed_step and not ended:
                with suppress(OSError):  # The work goes on when nobody is reading any more.
                    self._print(f"{terminal.paint('·', 'dim')} {report.event_text(event)}")

    def output(self, text: str) -> None:
        if self._live:
            first, *rest = plain_output(text[-4000:]).split("\n")
            lines = self._lines.copy()  # The display reads them from a thread of its own.
            lines[-1] = (lines[-1] + first)[-4000:]
            lines.extend(rest)
            self._lines = lines

    def _print(self, line: str) -> None:
        if self._live:
            from rich.text import Text

            self._live.console.print(Text.from_ansi(line))
        else:
            terminal.say(line, err=True)

    def _start(self) -> None:
        if terminal.is_fancy(sys.stderr):
            from rich.console import Console
            from rich.live import Live

            self._live = Live(
                get_renderable=self._frame,
                console=Console(stderr=True),
                refresh_per_second=10,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()

    def _stop(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _frame(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        seconds = time.monotonic() - self._since
        spinner = SPINNER[int(seconds * 10) % len(SPINNER)]
        clock = f"{int(seconds) // 60}:{int(seconds) % 60:02}"
        head = Text.assemble(
            (f"{spinner} ", "cyan"), self._activity.capitalize(), (f"  {clock}", "dim")
        )
        latest = [line for line in self._lines if line.strip()][-OUTPUT_LINES:]
        tail = (Text(f"  {line}", "dim", no_wrap=True, overflow="ellipsis") for line in latest)
        return Group(head, *tail)
