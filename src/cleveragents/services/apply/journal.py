"""The journal: what a write is about to do, stored before it does anything."""

from cleveragents.domain.change import Change
from cleveragents.domain.event import EventKind
from cleveragents.domain.moves import operations
from cleveragents.domain.operation import Intent
from cleveragents.services.lease import Lease
from cleveragents.store.store import Store


class Journal:
    """All that a target may do to the plan. The operation clears the journal when it ends."""

    def __init__(self, store: Store, lease: Lease) -> None:
        self._changes, self._lease = store.changes, lease

    @property
    def intent(self) -> Intent:
        intent = self._lease.plan.state.intent
        assert intent, "the write has not begun"
        return intent

    def files(self) -> Change:
        """Each path that the write changes, as it was found and as it is to be left."""
        return self._changes.get(self._lease.plan.id, "journal")

    def record(self, intent: Intent | None, files: Change | None = None) -> None:
        """Store the intent durably. None withdraws one that is known to have had no effect."""
        with self._lease.open() as transition:
            transition.make(operations.record_intent, intent)
            if files is not None:
                self._changes.put(transition.plan.id, "journal", files)

    def notice(self, message: str) -> None:
        self._lease.log(EventKind.NOTICE, message)

    def output(self, text: str) -> None:
        self._lease.output(text)
