"""Copying every table of an SQLite database into an empty PostgreSQL one."""

from collections.abc import Iterator

from cleveragents.domain.errors import UsageError
from cleveragents.store.database import Database, Row

TABLES = (
    "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' "
    "AND name <> 'migrations' ORDER BY rowid"
)
SEQUENCES = (
    "SELECT attname::text, pg_get_serial_sequence(?::text, attname) FROM pg_attribute "
    "WHERE attrelid = ?::text::regclass AND attnum > 0 AND NOT attisdropped"
)
NOT_COPIED = ("heartbeats", "last_machine")
# Each row of these holds a file or an agent's memory, which can be large.
BULKY = ("change_files", "attachments")


def copy_tables(source: Database, target: Database) -> dict[str, int]:
    """Return the number of rows in each table. Call this in a transaction on both databases."""
    tables = [name for (name,) in source.rows(TABLES) if name not in NOT_COPIED]
    target.rows(f"LOCK TABLE {', '.join(tables)}")
    if used := [name for name in tables if target.rows(f"SELECT 1 FROM {name} LIMIT 1")]:
        raise UsageError(
            f"{target.description} already holds {used[0].replace('_', ' ')}. Nothing was copied.",
            hint="Point CLEVERAGENTS_DATABASE_URL at an empty database.",
        )
    return {name: _copy(name, source, target) for name in tables}


def _copy(table: str, source: Database, target: Database) -> int:
    columns = [name for (name,) in source.rows("SELECT name FROM pragma_table_info(?)", [table])]
    names = ", ".join(f'"{name}"' for name in columns)
    insert = f"INSERT INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})"
    for page in _pages(source, table, names):
        target.many(insert, page)
    for column, sequence in target.rows(SEQUENCES, [table, table]):
        if sequence:
            target.rows(f'SELECT setval(?::text, MAX("{column}")) FROM {table}', [sequence])
    count: int = target.rows(f"SELECT COUNT(*) FROM {table}")[0][0]
    return count


def _pages(source: Database, table: str, names: str) -> Iterator[list[Row]]:
    sql = f"SELECT rowid, {names} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    after = -(2**63)
    while rows := source.rows(sql, [after, 20 if table in BULKY else 2000]):
        yield [row[1:] for row in rows]
        after = rows[-1][0]
