"""People's answers at gates: the record that confidence is estimated from."""

from typing import NamedTuple

import msgspec

from cleveragents.domain.confidence import WINDOW, Answer
from cleveragents.domain.profile import Gate
from cleveragents.store.database import Row, Table

# How far back to look for other projects' answers, so that the cost does not grow with the record.
HORIZON = 4 * WINDOW


class Record(NamedTuple):
    """Whose record an answer belongs to. `subject` is the agent, or one program that it runs."""

    subject: str
    gate: Gate
    project: str


class AnswerTable(Table):
    def add(self, record: Record, plan_id: str, answer: Answer) -> None:
        self._database.rows(
            "INSERT INTO answers (subject, gate, project, plan_id, approved, body) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            [
                *map(str, record),
                plan_id,
                int(answer.approved),
                msgspec.json.encode(answer).decode(),
            ],
        )

    def withdraw_approval(self, plan_id: str, gate: Gate) -> None:
        sql = "DELETE FROM answers WHERE plan_id = ? AND gate = ? AND approved = 1"
        self._database.rows(sql, [plan_id, gate.value])

    def here(self, record: Record) -> list[Answer]:
        sql = (
            "SELECT body FROM answers WHERE subject = ? AND gate = ? AND project = ? "
            "ORDER BY id DESC LIMIT ?"
        )
        return _oldest_first(self._database.rows(sql, [*map(str, record), WINDOW]))

    def elsewhere(self, record: Record) -> list[Answer]:
        sql = (
            "SELECT body FROM (SELECT id, project, body FROM answers WHERE subject = ? "
            f"AND gate = ? ORDER BY id DESC LIMIT {HORIZON}) AS recent "
            "WHERE project <> ? ORDER BY id DESC LIMIT ?"
        )
        return _oldest_first(self._database.rows(sql, [*map(str, record), WINDOW]))


def _oldest_first(rows: list[Row]) -> list[Answer]:
    return msgspec.json.decode(f"[{','.join(row[0] for row in reversed(rows))}]", type=list[Answer])
