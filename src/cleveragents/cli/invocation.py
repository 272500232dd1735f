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
    from cleveragents.domain.access import Caller
    from cleveragents.domain.permissions import Command
    from cleveragents.domain.plan import Plan
    from cleveragents.presentation.view import PlanView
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
        self._guessed_id: str | None = None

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

    @functools.cached_property
    def caller(self) -> "Caller":
        return self.app.installation.caller

    def allowed(self, plan: "Plan") -> "set[Command]":
        return self.app.queries.allowed_to(self.caller)(plan)

    def view(self, plan: "Plan", allowed: "set[Command] | None" = None) -> "PlanView":
        from cleveragents.presentation.next_steps import plan_hint_for_terminal
        from cleveragents.presentation.view import view

        allowed = self.allowed(plan) if allowed is None else allowed
        return view(plan, allowed, plan_hint_for_terminal(plan))

    def report(self, plan: "Plan", lines: Iterable[str]) -> None:
        """Print a plan: as JSON, or as these lines and then what can be done next."""
        from cleveragents.cli.report import next_steps

        allowed = self.allowed(plan)
        self.result(self.view(plan, allowed), lambda: [*lines, *next_steps(plan, allowed)])

    def stopped(self, plan: "Plan") -> None:
        """Report a move that leaves nothing to run."""
        from cleveragents.cli.report import headline

        self.report(plan, [headline(plan)])

    def seen(self, plan: "Plan", digest: str | None) -> str | None:
        """The digest to answer with: the one given, or else that of what this person has seen."""
        if digest is not None:
            return digest
        if plan.id == self._guessed_id:
            self.app.shown.require_familiar(plan)
        return self.app.shown.digest_to_answer(plan, STARTED_AT)

    def plan(
        self,
        plan_id: str | None,
        *commands: str,
        prefer: Callable[["Plan"], object] = lambda plan: False,
    ) -> "Plan":
        """The named plan, or else the only one here that can take one of the commands."""
        from cleveragents.domain.permissions import possible
        from cleveragents.presentation.wording import status

        if plan_id is not None:
            return self.app.queries.get(plan_id)
        here = self._plans_here(ended_too="revert" in commands)
        candidates = [plan for plan in here if not commands or possible(plan) & set(commands)]
        candidates = [plan for plan in candidates if prefer(plan)] or candidates
        verb = click.get_current_context().info_name
        if not candidates:
            raise UsageError(
                f"No plan in this project is ready for `{verb}`.",
                hint="Run `cleveragents list --all` to see every plan.",
            )
        if len(candidates) > 1:
            first = candidates[:MOST_CANDIDATES]
            shown = (f"\n  {plan.id}  {status(plan)}  {plan.request.title}" for plan in first)
            raise UsageError(
                f"{len(candidates)} plans fit:{''.join(shown)}",
                hint=f"Name one, as in `cleveragents {verb} {candidates[0].id}`.",
            )
        self._guessed_id = candidates[0].id
        return candidates[0]

    def plan_to_read(
        self, plan_id: str | None, *, prefer: Callable[["Plan"], object] = lambda plan: False
    ) -> "Plan":
        """As `plan`, but when every plan here has finished, the latest."""
        if plan_id is None and not any(self._plans_here(ended_too=False, limit=1)):
            plan_id = next((plan.id for plan in self._plans_here(ended_too=True, limit=1)), None)
        return self.plan(plan_id, prefer=prefer)

    def _plans_here(self, *, ended_too: bool, limit: int | None = None) -> Iterable["Plan"]:
        project = self.app.projects.locate().project
        return self.app.queries.newest(project, ended_too=ended_too, limit=limit)


def invoked(function: Callable[..., ExitCode | None]) -> Callable[..., ExitCode | None]:
    """Give a command its `--json` option, and an `Invocation` as its first argument."""

    @functools.wraps(function)
    def call(as_json: bool, **parameters: Any) -> ExitCode | None:
        return function(Invocation(as_json=as_json), **parameters)

    return click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")(call)


def options(*decorators: Decorator) -> Decorator:
    """Several parameters as one decorator, in the order given."""
    return lambda function: functools.reduce(lambda f, add: add(f), reversed(decorators), function)
