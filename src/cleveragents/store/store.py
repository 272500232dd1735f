"""Every table, on one database."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cleveragents.domain.errors import StorageError, UsageError
from cleveragents.store.catalog import ActionTable, ProfileTable, ProjectTable, TrustTable
from cleveragents.store.contents import AttachmentTable, ChangeTable
from cleveragents.store.database import Database
from cleveragents.store.events import EventTable
from cleveragents.store.heartbeats import HeartbeatTable
from cleveragents.store.migrations import migrate
from cleveragents.store.owners import Owners
from cleveragents.store.plans import PlanTable
from cleveragents.store.queue import Queue
from cleveragents.store.restore import adopt_after_restore
from cleveragents.store.shown import ShownTable
from cleveragents.store.sqlite import Sqlite

if TYPE_CHECKING:
    from cleveragents.store.answers import AnswerTable
    from cleveragents.store.postgres import Postgres

SQLITE_FILE = "cleveragents.db"
OWN_FILES = (
    *(".gitignore", f"{SQLITE_FILE}*", "machine-id", "owners-*.lock"),
    *("workspaces", "clones", "prepared", "never-rebuilt"),
)


class Store:
    def __init__(self, folder: Path, url: str | None = None) -> None:
        """Open the database, creating or migrating it as needed."""
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.owners = Owners(folder, is_only_machine=not url)
            _keep_out_of_git(folder)
        except OSError as error:
            raise StorageError(
                f"Cannot keep state in {folder}: {error.strerror}.",
                hint="Make room there, or point CLEVERAGENTS_HOME at a folder that you can write.",
            ) from error
        postgres = _postgres(url) if url else None
        self.database: Database = postgres or Sqlite(folder / SQLITE_FILE)
        migrate(self.database)
        self.queue = Queue(postgres, postgres.conninfo) if postgres else None
        if self.queue:
            self.queue.install()
        else:
            adopt_after_restore(self.database, self.owners.machine)
        self.heartbeats = HeartbeatTable(self.database)
        self.plans = PlanTable(self.database)
        self.events = EventTable(self.database)
        self.changes = ChangeTable(self.database)
        self.attachments = AttachmentTable(self.database)
        self.profiles = ProfileTable(self.database)
        self.actions = ActionTable(self.database)
        self.projects = ProjectTable(self.database)
        self.trust = TrustTable(self.database)
        self.shown = ShownTable(self.database)

    @cached_property
    def answers(self) -> "AnswerTable":
        from cleveragents.store.answers import AnswerTable

        return AnswerTable(self.database)


def _keep_out_of_git(folder: Path) -> None:
    """The folder may lie in a repository, such as a home whose dotfiles are tracked."""
    ignore = folder / ".gitignore"
    listed = ignore.read_text().splitlines() if ignore.exists() else []
    if missing := [f"/{name}" for name in OWN_FILES if f"/{name}" not in listed]:
        ignore.touch(0o600)
        ignore.write_text("".join(f"{line}\n" for line in (*listed, *missing)))


def _postgres(url: str) -> "Postgres":
    if not url.startswith(("postgresql://", "postgres://")):
        raise UsageError(
            "CLEVERAGENTS_DATABASE_URL does not begin with postgresql:// or postgres://.",
            hint="Correct it, or unset it to use SQLite.",
        )
    from importlib.util import find_spec

    if not (find_spec("psycopg") and find_spec("procrastinate")):
        raise UsageError(
            "CLEVERAGENTS_DATABASE_URL is set, and PostgreSQL's libraries are not installed.",
            hint="Install CleverAgents with its `postgres` extra.",
        )
    from cleveragents.store.postgres import Postgres

    return Postgres(url)
