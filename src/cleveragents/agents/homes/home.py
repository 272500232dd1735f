"""The folder in which one plan's agent keeps its state.

The agent can write only `files`. Its sessions there last as long as the plan. All else is made
afresh for each start and deleted after it, so nothing that it writes becomes a setting.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath
from urllib.parse import quote

from cleveragents.agents.homes import logins, private_files
from cleveragents.workspace import files

SESSIONS = (
    *("codex/sessions", "claude/projects", "gemini/.gemini/tmp/project/chats"),
    *("opencode/sessions.db", "opencode/sessions.db-wal"),
)


class Home:
    """`folder` is named after the plan, and lies beside the homes of other plans."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.files = folder, folder / "files"
        self._records = folder / "logins"

    @contextmanager
    def opened(self, on_unsaved: Callable[[OSError], None]) -> Iterator[None]:
        """Hold it for one start of the agent, which must have ended before this block does."""
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        with ExitStack() as held:
            # This lock keeps `tidy_homes` from deleting the folder before it is held.
            with files.locked(self.folder.parent):
                for folder in (self.folder, self.files, self._records):
                    folder.mkdir(0o700, exist_ok=True)
                held.enter_context(files.locked(self.folder))
            for other in self.folder.parent.iterdir():
                Home(other).sync_logins()  # Its runner may have been killed just after a renewal.
            self.clear()
            try:
                yield
            finally:
                if error := self.clear():
                    on_unsaved(error)

    def write(self, name: str, text: str) -> None:
        private_files.write(self.files, name, text.encode(errors="replace"))

    def link(self, name: str, target: Path) -> None:
        private_files.link(self.files, name, target)

    def share_login(self, name: str, source: Path) -> None:
        logins.share(source, self.files, name, self._records / f"{quote(name, safe='')}.json")

    def sync_logins(self) -> list[str]:
        """Pass on any renewal, and return the logins' secret values. `clear` reports a failure."""
        secrets = []
        for record in self._login_records():
            with suppress(OSError):
                secrets += logins.sync(record, self.files)
        return secrets

    def clear(self) -> OSError | None:
        """Leave only the sessions, and any renewed login that could not be saved. Return why."""
        failure = None
        for record in self._login_records():
            try:
                logins.end(record, self.files)
            except OSError as error:
                failure = error
        unsaved = filter(None, map(logins.copy_name, self._login_records()))
        with suppress(FileNotFoundError):
            private_files.prune(self.files, list(map(PurePath, (*SESSIONS, *unsaved))))
        return failure

    def _login_records(self) -> list[Path]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return [path for path in self._records.iterdir() if path.suffix == ".json"]
        return []


def tidy_homes(parent: Path, is_needed: Callable[[str], bool]) -> None:
    """Save what killed runners left, and delete each idle home that its plan does not need."""
    with files.locked(parent):
        for name in os.listdir(parent):
            home = Home(parent / name)
            with suppress(OSError), files.locked(home.folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                if not (home.clear() or is_needed(name)):
                    files.remove(home.folder)
