"""Notifications that are yet to be delivered."""

from typing import NamedTuple

import msgspec

from cleveragents.domain.notification import Notification
from cleveragents.store.database import Table


class Delivery(NamedTuple):
    id: int
    attempts: int
    notification: Notification


class OutboxTable(Table):
    def add(self, channel: str, notification: Notification) -> None:
        self._database.rows(
            "INSERT INTO outbox (channel, due_at, attempts, body) VALUES (?, ?, 0, ?)",
            [channel, notification.at, msgspec.json.encode(notification).decode()],
        )

    def claim(self, channel: str, now: float, until: float) -> Delivery | None:
        """The channel's oldest delivery that is due. No other sender gets it before `until`."""
        due = "channel = ? AND due_at <= ?"
        while oldest := self._value(f"SELECT MIN(id) FROM outbox WHERE {due}", channel, now):
            for attempts, body in self._database.rows(
                "UPDATE outbox SET due_at = ?, attempts = attempts + 1 "
                f"WHERE id = ? AND {due} RETURNING attempts, body",
                [until, oldest, channel, now],
            ):
                return Delivery(oldest, attempts, msgspec.json.decode(body, type=Notification))
        return None

    def postpone(self, delivery: Delivery, until: float) -> None:
        self._database.rows("UPDATE outbox SET due_at = ? WHERE id = ?", [until, delivery.id])

    def delete(self, delivery: Delivery) -> None:
        self._database.rows("DELETE FROM outbox WHERE id = ?", [delivery.id])
