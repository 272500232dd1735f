"""What the commands that move a plan on have in common."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from cleveragents.cli.invocation import ExitCode, Invocation

if TYPE_CHECKING:
    from cleveragents.domain.plan import Plan


def drive(call: Invocation, move: Callable[[], "Plan"], *, detach: bool = False) -> ExitCode:
    """Make a move, run the plan on to its next closed gate, and report where it stopped."""
    from cleveragents.cli.driver import Driver

    return Driver(call).drive(move, detach=detach)
