"""The append-only log."""

from collections.abc import Iterator, Sequence

import msgspec

from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.gate import Decision
from cleveragents.store.database import Row, Table

SELECT = "SELECT kind, actor, message, decision, id, plan_id, at FROM events"

# On PostgreSQL, ids are drawn in one order and committed in another. So a writer first takes a
# shared lock, which blocks nobody, on the number of the last id drawn. Readers stop at the lowest.
LAST_DRAWN = "COALESCE(pg_sequence_last_value('events_id_seq'), 0)"
ANNOUNCE = f"SELECT pg_advisory_xact_lock_shared({LAST_DRAWN})"
LOWEST_ANNOUNCED = (
    "SELECT MIN((classid::bigint << 32) + objid::bigint) FROM pg_locks "
    "WHERE locktype = 'advisory' AND mode = 'ShareLock' AND objsubid = 1 "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


class EventTable(Table):
    def append(self, plan_id: str, at: float, events: Sequence[Event]) -> None:
        """Call this in a transaction."""
        if not events:
            return
        if self._database.dialect == "postgresql":
            self._database.rows(ANNOUNCE)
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
        """Events of every plan, in order. None will later appear between those returned."""
        sql = f"{SELECT} WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"
        return [_event(row) for row in self._database.rows(sql, [after, self.last_id(), limit])]

    def about_gates(self) -> Iterator[Event]:
        """Every event that carries a decision, in order, a page at a time."""
        sql = f"{SELECT} WHERE id > ? AND decision IS NOT NULL ORDER BY id LIMIT 5000"
        after = 0
        while rows := self._database.rows(sql, [after]):
            yield from map(_event, rows)
            after = rows[-1][4]

    def last_id(self) -> int:
        """The id up to which the log is complete."""
        newest: int = self._value("SELECT MAX(id) FROM events") or 0
        if self._database.dialect == "sqlite":
            return newest
        unsettled: int | None = self._value(LOWEST_ANNOUNCED)
        return newest if unsettled is None else min(newest, unsettled)


def _event(row: Row) -> Event:
    kind, actor, message, decision, *place = row
    decoded = msgspec.json.decode(decision, type=Decision) if decision else None
    return Event(EventKind(kind), actor, message, decoded, *place)
