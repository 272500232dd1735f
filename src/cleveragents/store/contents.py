"""The bulky parts of a plan: its changes, stored whole, and its agent's memory and output."""

from typing import Literal

from cleveragents.domain.change import Change, FileChange, Version
from cleveragents.store.database import Row, Table

# What the agent made, what an Apply or Revert is about to write, and what Apply really wrote.
Role = Literal["proposed", "journal", "landed"]

# When a revision is followed by another, its files take this role, with its number from 1.
EARLIER = "revision {}"

SELECT = (
    "SELECT path, before_mode, before_content, after_mode, after_content FROM change_files "
    "WHERE plan_id = ? AND role = ?"
)
RENAME = "UPDATE change_files SET role = ? WHERE plan_id = ? AND role = ?"


class ChangeTable(Table):
    def put(self, plan_id: str, role: Role, change: Change) -> None:
        self.delete(plan_id, role)
        self._database.many(
            "INSERT INTO change_files VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                (plan_id, role, position, file.path, *_columns(file.before), *_columns(file.after))
                for position, file in enumerate(change)
            ),
        )

    def get(self, plan_id: str, role: Role) -> Change:
        return self._read(plan_id, role)

    def file(self, plan_id: str, position: int) -> FileChange | None:
        """One file of the proposed change, by its place in `plan.files`."""
        rows = self._database.rows(f"{SELECT} AND position = ?", [plan_id, "proposed", position])
        return _file(rows[0]) if rows else None

    def earlier(self, plan_id: str, revision: int) -> Change:
        return self._read(plan_id, EARLIER.format(revision))

    def keep_proposed_as_earlier(self, plan_id: str, revision: int) -> None:
        self._database.rows(RENAME, [EARLIER.format(revision), plan_id, "proposed"])

    def keep_journal_as_landed(self, plan_id: str) -> None:
        self._database.rows(RENAME, ["landed", plan_id, "journal"])

    def delete_all(self, plan_id: str) -> None:
        self._database.rows("DELETE FROM change_files WHERE plan_id = ?", [plan_id])

    def delete(self, plan_id: str, *roles: Role) -> None:
        sql = "DELETE FROM change_files WHERE plan_id = ? AND role = ?"
        self._database.many(sql, [(plan_id, role) for role in roles])

    def _read(self, plan_id: str, role: str) -> Change:
        rows = self._database.rows(f"{SELECT} ORDER BY position", [plan_id, role])
        return [_file(row) for row in rows]


class AttachmentTable(Table):
    """An attachment is named `memory`, `output`, or `check` and a check's `output_id`."""

    def delete_all(self, plan_id: str) -> None:
        self._database.rows("DELETE FROM attachments WHERE plan_id = ?", [plan_id])

    def put(self, plan_id: str, name: str, content: bytes) -> None:
        self._database.rows(
            "INSERT INTO attachments VALUES (?, ?, ?) "
            "ON CONFLICT (plan_id, name) DO UPDATE SET content = excluded.content",
            [plan_id, name, content],
        )

    def get(self, plan_id: str, name: str) -> bytes | None:
        sql = "SELECT content FROM attachments WHERE plan_id = ? AND name = ?"
        content: bytes | None = self._value(sql, plan_id, name)
        return content

    def delete(self, plan_id: str, *names: str) -> None:
        sql = "DELETE FROM attachments WHERE plan_id = ? AND name = ?"
        self._database.many(sql, [(plan_id, name) for name in names])


def _columns(version: Version | None) -> tuple[int | None, bytes | None]:
    return (version.mode, version.content) if version else (None, None)


def _file(row: Row) -> FileChange:
    path, before_mode, before, after_mode, after = row
    return FileChange(
        path,
        Version(before_mode, before) if before_mode else None,
        Version(after_mode, after) if after_mode else None,
    )
