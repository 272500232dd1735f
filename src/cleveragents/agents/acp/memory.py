"""What is kept of an ACP agent between one start and the next."""

import msgspec
from msgspec import Struct

from cleveragents.domain.gate import Step

MOST_NOTES = 60
STEP_CHARS = 300


class Memory(Struct):
    """Enough to load the agent's session, or to brief a fresh one.

    `notes` says how each recent step of this phase went, by its tool call. `pending` is the step
    at a closed gate. The two `session_` totals are the last that the agent reported.
    """

    session: str | None = None
    executing: bool = False
    messages_read: int = 0
    notes: dict[str, str] = {}
    pending: Step | None = None
    session_cost_usd: float = 0.0
    session_tokens: int = 0

    @classmethod
    def decode(cls, saved: bytes | None) -> "Memory":
        return msgspec.json.decode(saved, type=cls) if saved else cls()

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def note(self, call_id: str, step: str, outcome: str) -> None:
        self.notes[call_id] = f"{step[:STEP_CHARS]} ({outcome})"
        self.notes = dict(list(self.notes.items())[-MOST_NOTES:])

    def start_session(self, session: str) -> None:
        self.session, self.messages_read = session, 0
        self.session_cost_usd, self.session_tokens = 0.0, 0
