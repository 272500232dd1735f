"""What a move returns."""

from typing import NamedTuple

from cleveragents.domain.event import Event
from cleveragents.domain.plan import Plan


class Move(NamedTuple):
    plan: Plan
    event: Event | None = None
