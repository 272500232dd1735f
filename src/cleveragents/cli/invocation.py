"""What every command has: `--json`, the services, and a way to find the plan that is meant."""

import functools
import sys
import time
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import click

from cleveragents.cli import terminal
from cleveragents.domain.errors import UsageError

if TYPE_CHECKING:
    from cleveragents.domain.plan import Plan, PlanRow
    from cleveragents.services.app import CleverAgents

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

STARTED_AT = time.time()
MOST_CANDIDATES = 8


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    WAITING = 3


class Invocation:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.on_notice: Callable[[str], None] = terminal.notice

    @functools.cached_property
    def app(self) -> "CleverAgents":
        from cleveragents.services.app import CleverAgents

        app = CleverAgents(on_notice=self.on_notice)
        click.get_current_context().call_on_close(app.close)
        return app

    @property
    def is_interactive(self) -> bool:
        return not self.as_json and sys.stdin.isatty() and sys.stdout.isatty()

    def result(self, document: object, lines: Callable[[], Iterable[str]]) -> None:
        """Print the command's outcome: the document under `--json`, and otherwise the lines."""
        if not self.as_json:
            terminal.say(*lines())
            return
        import msgspec

        encoded = msgspec.json.encode(document, enc_hook=str)
        click.echo(msgspec.json.format(encoded) if sys.stdout.isatty() else encoded)

    def done(self, document: object, message: str) -> None:
        self.result(document, lambda: [terminal.paint(message)])

    def drive(self, move: Callable[[], "Plan"], *, detach: bool = False) -> ExitCode:
        """Make a move, run the plan on to its next closed gate, and report where it stopped."""
        from cleveragents.cli.driver import Driver

        return Driver(self).drive(move, detach=detach)

    def stopped(self, plan: "Plan") -> None:
        """Report a move that leaves nothing to run."""
        from cleveragents.cli import report
        from cleveragents.domain.view import view

        self.result(view(plan), lambda: [report.headline(plan), *report.next_steps(plan)])

    def plan(
        self,
        plan_id: str | None,
        fits: Callable[["PlanRow"], object] = lambda row: True,
        *,
        prefer: Callable[["PlanRow"], object] = lambda row: False,
        finished: bool = False,
    ) -> "Plan":
        """The named plan, or else the only one in this project that `fits`."""
        if plan_id is not None:
            return self.app.recovery.current(plan_id)
        candidates = [row for row in self._rows_here(finished=finished) if fits(row)]
        candidates = [row for row in candidates if prefer(row)] or candidates
        verb = click.get_current_context().info_name
        if not candidates:
            raise UsageError(
                f"No plan in this project is ready for `{verb}`.",
                hint="Run `cleveragents list --all` to see every plan.",
            )
        if len(candidates) > 1:
            shown = (
                f"\n  {row.id}  {row.status}  {row.title}" for row in candidates[:MOST_CANDIDATES]
            )
            raise UsageError(
                f"{len(candidates)} plans fit:{''.join(shown)}",
                hint=f"Name one, as in `cleveragents {verb} {candidates[0].id}`.",
            )
        return self.app.ledger.get(candidates[0].id)

    def plan_to_read(
        self, plan_id: str | None, *, prefer: Callable[["PlanRow"], object] = lambda row: False
    ) -> "Plan":
        """As `plan`, but when every plan here has finished, the latest."""
        if plan_id is None and not self._rows_here(finished=False, limit=1):
            plan_id = next((row.id for row in self._rows_here(finished=True, limit=1)), None)
        return self.plan(plan_id, prefer=prefer)

    def _rows_here(self, *, finished: bool, limit: int | None = None) -> list["PlanRow"]:
        from cleveragents.store.plans import OPEN, PlanFilter

        project = self.app.projects.locate().project
        return self.app.ledger.rows(PlanFilter(project.key, () if finished else OPEN, limit=limit))


def invoked(function: Callable[..., ExitCode | None]) -> Callable[..., ExitCode | None]:
    """Give a command its `--json` option, and an `Invocation` as its first argument."""

    @functools.wraps(function)
    def call(as_json: bool, **parameters: Any) -> ExitCode | None:
        return function(Invocation(as_json=as_json), **parameters)

    return click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")(call)


def options(*decorators: Decorator) -> Decorator:
    """Several parameters as one decorator, in the order given."""
    return lambda function: functools.reduce(lambda f, add: add(f), reversed(decorators), function)
