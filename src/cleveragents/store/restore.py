"""Carrying on with an SQLite database that was restored into a new state folder."""

from cleveragents.store.database import Database

ADOPT = (
    "UPDATE plans SET machine = ?, body = json_set(body, '$.request.project.machine', ?) "
    "WHERE machine <> ?",
    "UPDATE projects SET body = json_set(body, '$.machine', ?) "
    "WHERE json_extract(body, '$.machine') <> ?",
    "INSERT OR REPLACE INTO last_machine (rowid, id) VALUES (1, ?)",
)


def adopt_after_restore(database: Database, machine: str) -> None:
    """An SQLite database serves one machine, so its checkouts are on the one that opens it."""
    if database.rows("SELECT id FROM last_machine") != [(machine,)]:
        with database.transaction():
            for statement in ADOPT:
                database.rows(statement, [machine] * statement.count("?"))
