"""The digests that the command line last showed each person."""

from typing import NamedTuple

from cleveragents.store.database import Table


class Shown(NamedTuple):
    """The digest of the last question that is still unanswered, and that of the last change."""

    question: str | None = None
    change: str | None = None


class ShownTable(Table):
    def get(self, plan_id: str, person: str) -> Shown:
        sql = "SELECT question, change FROM shown WHERE plan_id = ? AND person = ?"
        rows = self._database.rows(sql, [plan_id, person])
        return Shown(*rows[0]) if rows else Shown()

    def put(self, plan_id: str, person: str, shown: Shown) -> None:
        self._database.rows(
            "INSERT INTO shown VALUES (?, ?, ?, ?) ON CONFLICT (plan_id, person) "
            "DO UPDATE SET question = excluded.question, change = excluded.change",
            [plan_id, person, *shown],
        )

    def delete(self, plan_id: str) -> None:
        self._database.rows("DELETE FROM shown WHERE plan_id = ?", [plan_id])
