"""The database of many machines. No message from here holds its password."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, Literal

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import TransactionStatus

from cleveragents.domain.errors import DisconnectedError, StorageError, UsageError
from cleveragents.store.database import Row

Connection = psycopg.Connection[Row]

MOST_CONNECTIONS = 8
RECONNECT_SECONDS = 60
# A URL may say otherwise. These make a server that has vanished an error, and not a hang.
DEFAULTS = {
    "application_name": "cleveragents",
    "connect_timeout": "10",
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "tcp_user_timeout": "40000",
}
# A process that freezes inside a transaction must not keep its plan locked for ever.
SESSION = "SET idle_in_transaction_session_timeout = '30s'"


class Postgres:
    """A thread borrows a connection for one read or one transaction.

    Both wait through the first minute of an outage. A transaction that is cut off is never
    repeated, since its commit may have gone through: it raises `DisconnectedError`.
    """

    dialect: Literal["sqlite", "postgresql"] = "postgresql"

    def __init__(self, url: str) -> None:
        settings = DEFAULTS | _parse(url) | {"client_encoding": "UTF8"}
        self.conninfo = make_conninfo(**settings)
        place = ":".join(settings[key] for key in ("host", "port") if key in settings)
        self.description = f"PostgreSQL at {place or 'this machine'}/{settings.get('dbname', '')}"
        self._local = threading.local()
        self._wait_until: float | None = None
        self._turns = threading.Semaphore(MOST_CONNECTIONS)
        try:
            self._idle = [self._connect()]
        except psycopg.Error as error:
            raise StorageError(
                f"Cannot connect to {self.description}: {_reason(error)}",
                hint="Check that the server is running, and CLEVERAGENTS_DATABASE_URL.",
            ) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._current:
            yield
            return
        with self._borrowed("BEGIN") as (connection, _):
            self._local.connection = connection
            try:
                yield
                if connection.info.transaction_status is not TransactionStatus.INTRANS:
                    connection.execute("SELECT 1")  # Raises, where COMMIT would undo in silence.
                connection.commit()
            finally:
                self._local.connection = None

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        if not self._current and sql.startswith("SELECT"):
            with self._borrowed(sql, parameters) as (_, rows):
                return rows
        with self._writing() as connection:
            return _run(connection, sql, parameters)

    def many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        with self._writing() as connection:
            connection.cursor().executemany(_marked(sql), parameters)

    def compact(self) -> None:
        with self._borrowed("VACUUM change_files, attachments"):
            pass

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    @property
    def _current(self) -> Connection | None:
        return getattr(self._local, "connection", None)

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self.transaction():
            connection = self._local.connection
            try:
                yield connection
            except psycopg.Error as error:
                raise self._failed(error, connection) from None

    @contextmanager
    def _borrowed(
        self, sql: str, parameters: Sequence[Any] = ()
    ) -> Iterator[tuple[Connection, list[Row]]]:
        """A live connection, and the rows of a first statement that is safe to repeat."""
        with self._turns:
            connection, rows = self._first(sql, parameters)
            try:
                yield connection, rows
            except psycopg.Error as error:
                raise self._failed(error, connection) from None
            finally:
                self._hand_back(connection)

    def _first(self, sql: str, parameters: Sequence[Any]) -> tuple[Connection, list[Row]]:
        while True:
            connection = None
            try:
                connection = self._take()
                rows = _run(connection, sql, parameters)
                self._wait_until = None
                return connection, rows
            except psycopg.Error as error:
                failure = self._failed(error, connection)
            if connection:
                self._hand_back(connection)
            if not isinstance(failure, DisconnectedError):
                raise failure
            deadline = self._wait_until = self._wait_until or time.monotonic() + RECONNECT_SECONDS
            if time.monotonic() > deadline:
                raise failure
            time.sleep(0 if connection else 0.25)

    def _take(self) -> Connection:
        with suppress(IndexError):
            return self._idle.pop()
        return self._connect()

    def _hand_back(self, connection: Connection) -> None:
        with suppress(psycopg.Error):
            connection.rollback()
        if connection.info.transaction_status is TransactionStatus.IDLE:
            self._idle.append(connection)
        else:
            connection.close()

    def _connect(self) -> Connection:
        connection = psycopg.connect(self.conninfo, autocommit=True)
        connection.execute(SESSION)
        return connection

    def _failed(self, error: psycopg.Error, connection: Connection | None) -> StorageError:
        if connection is None or connection.closed:
            return DisconnectedError(
                f"Lost the connection to {self.description}: {_reason(error)}",
                hint="The last step may have been saved or not. `cleveragents list` shows which.",
            )
        return StorageError(
            f"Cannot use {self.description}: {_reason(error)} What it already holds is unchanged.",
            hint="Check that the server has room and that this role may create and write tables.",
        )


def _reason(error: psycopg.Error) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") + "."


def _parse(url: str) -> dict[str, str]:
    # An unescaped `@` or `/` in a password makes the rest of it part of a name that errors show.
    with suppress(psycopg.Error, UnicodeError):  # The parser's own message quotes the URL.
        settings = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        names = "".join(settings.get(key, "") for key in ("host", "port", "dbname"))
        if "@" not in names and not settings.get("port", "").strip("0123456789,"):
            return settings
    raise UsageError(
        "The database URL is not valid.",
        hint="Write postgresql://USER:PASSWORD@HOST:PORT/NAME, with the password percent-encoded.",
    )


def _run(connection: Connection, sql: str, parameters: Sequence[Any]) -> list[Row]:
    if parameters:
        cursor = connection.execute(_marked(sql), parameters, binary=True)
    else:
        cursor = connection.execute(sql)
    return cursor.fetchall() if cursor.description else []


@lru_cache(maxsize=512)
def _marked(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")
