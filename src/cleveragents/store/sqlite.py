"""The default database: one file, readable by its owner alone, with every commit synced."""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from cleveragents.domain.errors import StorageError
from cleveragents.store.database import Row

BUSY_SECONDS = 60


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        self.close()  # A thread's connection ends with the thread.


class Sqlite:
    dialect: Literal["sqlite", "postgresql"] = "sqlite"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._local = threading.local()
        self.description = f"SQLite at {path}"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        connection = self._connection()
        if connection.in_transaction:
            yield
            return
        try:
            self.rows("BEGIN IMMEDIATE")
            yield
            self.rows("COMMIT")
        finally:
            connection.rollback()

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        try:
            return self._connection().execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._failed(error) from error

    def many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        try:
            self._connection().executemany(sql, parameters)
        except sqlite3.Error as error:
            raise self._failed(error) from error

    def compact(self) -> None:
        self.rows("VACUUM")
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._local = threading.local()

    def _connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._local, "connection", None)
        if connection is None:
            try:
                connection = self._local.connection = self._connect()
            except (sqlite3.Error, OSError) as error:
                raise self._failed(error) from error
        return connection

    def _connect(self) -> sqlite3.Connection:
        # Switching a new file to WAL ignores the busy timeout, so first starts take turns.
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if not self._path.exists():
                self._path.touch(0o600)
            connection = sqlite3.connect(
                self._path,
                timeout=BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                factory=_Connection,
            )
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                "PRAGMA journal_size_limit = 16777216"
            )
            return connection
        finally:
            os.close(folder)

    def _failed(self, error: Exception) -> StorageError:
        return StorageError(
            f"Cannot use the database {self._path}: {error}. What it already holds is unchanged.",
            hint="Check that the disk has room and that the file is yours. Run `cleveragents gc`, "
            "or if that fails too, free some of the `workspaces` folder beside the file.",
        )
