"""The append-only log."""

from collections.abc import Iterator, Sequence

import msgspec

from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.gate import Decision
from cleveragents.store.database import Row, Table

SELECT = "SELECT kind, actor, message, decision, id, plan_id, at FROM events"


class EventTable(Table):
    def append(self, plan_id: str, at: float, events: Sequence[Event]) -> None:
        self._database.many(
            "INSERT INTO events (plan_id, at, kind, actor, message, decision) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            [
                (
                    *(plan_id, at, event.kind.value, event.actor),
                    event.message.replace("\0", "\N{REPLACEMENT CHARACTER}"),
                    event.decision and msgspec.json.encode(event.decision).decode(),
                )
                for event in events
            ],
        )

    def of_plan(self, plan_id: str, after: int = 0) -> list[Event]:
        sql = f"{SELECT} WHERE plan_id = ? AND id > ? ORDER BY id"
        return [_event(row) for row in self._database.rows(sql, [plan_id, after])]

    def since(self, after: int, limit: int) -> list[Event]:
        """Events of every plan, in order."""
        sql = f"{SELECT} WHERE id > ? ORDER BY id LIMIT ?"
        return [_event(row) for row in self._database.rows(sql, [after, limit])]

    def about_gates(self) -> Iterator[Event]:
        """Every event that carries a decision, in order, a page at a time."""
        sql = f"{SELECT} WHERE id > ? AND decision IS NOT NULL ORDER BY id LIMIT 5000"
        after = 0
        while rows := self._database.rows(sql, [after]):
            yield from map(_event, rows)
            after = rows[-1][4]

    def last_id(self) -> int:
        return self._value("SELECT MAX(id) FROM events") or 0


def _event(row: Row) -> Event:
    kind, actor, message, decision, *place = row
    decoded = msgspec.json.decode(decision, type=Decision) if decision else None
    return Event(EventKind(kind), actor, message, decoded, *place)
