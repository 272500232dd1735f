"""Every table, on one database."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cleveragents.domain.errors import StorageError
from cleveragents.store.catalog import ActionTable, ProfileTable, ProjectTable, TrustTable
from cleveragents.store.contents import AttachmentTable, ChangeTable
from cleveragents.store.database import Database
from cleveragents.store.events import EventTable
from cleveragents.store.migrations import migrate
from cleveragents.store.owners import Owners
from cleveragents.store.plans import PlanTable
from cleveragents.store.sqlite import Sqlite

if TYPE_CHECKING:
    from cleveragents.store.answers import AnswerTable


class Store:
    def __init__(self, folder: Path, url: str | None = None) -> None:
        """Open the database, creating or migrating it as needed."""
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.owners = Owners(folder)
        except OSError as error:
            raise StorageError(
                f"Cannot keep state in {folder}: {error.strerror}.",
                hint="Make room there, or point CLEVERAGENTS_HOME at a folder that you can write.",
            ) from error
        self.database: Database = Sqlite(folder / "cleveragents.db")
        migrate(self.database)
        self.plans = PlanTable(self.database)
        self.events = EventTable(self.database)
        self.changes = ChangeTable(self.database)
        self.attachments = AttachmentTable(self.database)
        self.profiles = ProfileTable(self.database)
        self.actions = ActionTable(self.database)
        self.projects = ProjectTable(self.database)
        self.trust = TrustTable(self.database)

    @cached_property
    def answers(self) -> "AnswerTable":
        from cleveragents.store.answers import AnswerTable

        return AnswerTable(self.database)
