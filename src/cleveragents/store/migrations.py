"""The schema, as numbered steps. A released step never changes: add another."""

from collections.abc import Callable

from cleveragents.domain.errors import StorageError
from cleveragents.store.database import Database

TYPES = {
    "sqlite": {"serial": "INTEGER PRIMARY KEY", "bytes": "BLOB", "time": "REAL"},
    "postgresql": {"serial": "BIGSERIAL PRIMARY KEY", "bytes": "BYTEA", "time": "FLOAT8"},
}

FIRST = """
CREATE TABLE projects (name TEXT PRIMARY KEY, key TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX projects_by_key ON projects (key);
CREATE TABLE actions (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE automation_profiles (
    name TEXT PRIMARY KEY, schema_version INTEGER NOT NULL, body TEXT NOT NULL);
CREATE TABLE trusted_files (
    project TEXT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (project, path));

CREATE TABLE plans (
    position {serial}, id TEXT NOT NULL UNIQUE, project_key TEXT NOT NULL, machine TEXT,
    project TEXT NOT NULL, title TEXT NOT NULL, automation_profile TEXT NOT NULL,
    phase TEXT NOT NULL, processing_state TEXT NOT NULL, waiting_on TEXT, paused INTEGER NOT NULL,
    updated_at {time} NOT NULL, standing TEXT NOT NULL, owner TEXT, body TEXT NOT NULL);
CREATE INDEX plans_by_project ON plans (project_key, position);
CREATE INDEX plans_by_standing ON plans (standing, position);

CREATE TABLE events (
    id {serial}, plan_id TEXT NOT NULL, at {time} NOT NULL, kind TEXT NOT NULL,
    actor TEXT NOT NULL, message TEXT NOT NULL, decision TEXT);
CREATE INDEX events_by_plan ON events (plan_id, id);

CREATE TABLE change_files (
    plan_id TEXT NOT NULL, role TEXT NOT NULL, position INTEGER NOT NULL, path {bytes} NOT NULL,
    before_mode INTEGER, before_content {bytes}, after_mode INTEGER, after_content {bytes},
    PRIMARY KEY (plan_id, role, position));
CREATE TABLE attachments (
    plan_id TEXT NOT NULL, name TEXT NOT NULL, content {bytes} NOT NULL,
    PRIMARY KEY (plan_id, name));

CREATE TABLE tokens (
    digest TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, created_at {time} NOT NULL);
CREATE UNIQUE INDEX tokens_by_name ON tokens (lower(name));
CREATE TABLE sign_ins (
    digest TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, token TEXT,
    expires_at {time} NOT NULL);
CREATE TABLE outbox (
    id {serial}, channel TEXT NOT NULL, due_at {time} NOT NULL, attempts INTEGER NOT NULL,
    body TEXT NOT NULL);
CREATE INDEX outbox_by_channel ON outbox (channel, id);

CREATE TABLE heartbeats (
    process TEXT PRIMARY KEY, is_worker INTEGER NOT NULL, dead_after_seconds {time} NOT NULL,
    seen_at {time} NOT NULL, steady_since {time} NOT NULL);

CREATE TABLE answers (
    id {serial}, plan_id TEXT NOT NULL, gate TEXT NOT NULL, project TEXT NOT NULL,
    subject TEXT NOT NULL, approved INTEGER NOT NULL, body TEXT NOT NULL);
CREATE INDEX answers_here ON answers (subject, gate, project, id);
CREATE INDEX answers_anywhere ON answers (subject, gate, id);
CREATE INDEX answers_by_plan ON answers (plan_id)
"""

APPEND_ONLY = {
    "sqlite": [
        f"CREATE TRIGGER events_never_{verb} BEFORE {verb} ON events "
        "BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"
        for verb in ("update", "delete")
    ],
    "postgresql": [
        "CREATE FUNCTION refuse_log_edit() RETURNS trigger LANGUAGE plpgsql "
        "AS $$ BEGIN RAISE EXCEPTION 'the log is append-only'; END $$",
        "CREATE TRIGGER events_append_only BEFORE UPDATE OR DELETE ON events "
        "FOR EACH STATEMENT EXECUTE FUNCTION refuse_log_edit()",
    ],
}

HAS_TABLE = {
    "sqlite": "SELECT 1 FROM sqlite_master WHERE name = 'migrations'",
    "postgresql": "SELECT 1 FROM pg_tables WHERE tablename = 'migrations' "
    "AND schemaname = current_schema()",
}


def _create(database: Database) -> None:
    dialect = database.dialect
    for statement in (*FIRST.format_map(TYPES[dialect]).split(";"), *APPEND_ONLY[dialect]):
        database.rows(statement)


def _to_format_2(database: Database) -> None:
    from cleveragents.store.format_2 import upgrade

    upgrade(database)


STEPS: list[Callable[[Database], None]] = [_create, _to_format_2]


def migrate(database: Database) -> None:
    """Bring the schema up to date. Any number of processes may do so at once."""
    if _version(database, len(STEPS)) == len(STEPS):
        return
    with database.transaction():
        if database.dialect == "postgresql":
            database.rows("SELECT pg_advisory_xact_lock(hashtext('cleveragents migrations'))")
        database.rows("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)")
        done = _version(database, len(STEPS))
        for version, step in enumerate(STEPS[done:], start=done + 1):
            step(database)
            database.rows("INSERT INTO migrations VALUES (?)", [version])


def _version(database: Database, newest_known: int) -> int:
    if not database.rows(HAS_TABLE[database.dialect]):
        return 0
    version: int = database.rows("SELECT COALESCE(MAX(version), 0) FROM migrations")[0][0]
    if version > newest_known:
        raise StorageError(
            f"A newer CleverAgents wrote this database ({database.description}): its format is "
            f"{version}, and this version reads up to {newest_known}. It was left as it is.",
            hint="Upgrade CleverAgents.",
        )
    return version
