"""What the tables need from a database. Statements use `?` and run on SQLite and PostgreSQL."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

Row = tuple[Any, ...]


class Database(Protocol):
    """Safe to share between threads. Failures are raised as `StorageError`."""

    dialect: Literal["sqlite", "postgresql"]
    description: str

    def transaction(self) -> AbstractContextManager[None]:
        """A write transaction for this thread's statements. One inside another joins it."""

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Run a statement and return its rows, if it has any."""

    def many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        """Run a statement once for each set of parameters."""

    def compact(self) -> None:
        """Hand the space of deleted rows back to the system."""

    def close(self) -> None: ...


class Table:
    def __init__(self, database: Database) -> None:
        self._database = database

    def _value(self, sql: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self._database.rows(sql, parameters)
        return rows[0][0] if rows else None
