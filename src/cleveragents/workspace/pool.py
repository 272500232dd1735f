"""Workspaces are reused, because refreshing one costs far less than making or deleting one."""

import fcntl
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import IntEnum
from pathlib import Path

from cleveragents.workspace import files
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.workspace import Workspace

PER_PROJECT = 8
MOST_IDLE = 16
IDLE_SECONDS = 14 * 24 * 3600


class Need(IntEnum):
    """How much a plan still needs a workspace that it claimed."""

    NONE = 0
    CONVENIENT = 1  # Its work is stored, but not what it built or installed.
    ONLY_COPY = 2


class Pool:
    """A workspace is locked while a process uses it, and claimed while a plan may return to it."""

    def __init__(self, folder: Path, need: Callable[[str], Need]) -> None:
        self._folder, self._need = folder, need

    @contextmanager
    def take(self, checkout: Checkout, claim: str = "") -> Iterator[Workspace]:
        """A workspace that nobody needs. The caller refreshes it."""
        project = self._project(checkout)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if project.is_file():
            project.unlink(missing_ok=True)
        project.mkdir(exist_ok=True)
        with ExitStack() as held:
            folder = self._reusable(project, held) or self._new(project, held)
            _mark(folder, "claim", claim)
            with _at_work(folder):
                yield Workspace(folder, checkout)

    @contextmanager
    def claimed(self, checkout: Checkout, claim: str | None) -> Iterator[Workspace | None]:
        """The workspace as it was left under that claim, if it is still there."""
        for folder in _children(self._project(checkout)) if claim else ():
            if _claim(folder) == claim:
                with files.locked(folder):
                    workspace = Workspace(folder, checkout)
                    if _claim(folder) == claim and workspace.exists():
                        with _at_work(folder):
                            yield workspace
                        return
        yield None

    def rename_claim(self, workspace: Workspace, claim: str) -> None:
        _mark(workspace.folder, "claim", claim)

    def trim(self, keep: int = MOST_IDLE) -> int:
        """Delete idle workspaces, but for the `keep` used most lately. Return how many went."""
        every = [folder for project in _children(self._folder) for folder in _children(project)]
        removed = 0
        for rank, folder in enumerate(sorted(every, key=_last_used, reverse=True)):
            if rank >= keep or _last_used(folder) < time.time() - IDLE_SECONDS:
                with ExitStack() as held, suppress(OSError):  # One wreck must not keep the rest.
                    if self._lock_if(folder, Need.NONE, held):
                        files.remove(folder / "snapshot")
                        files.remove(folder)
                        removed += 1
        return removed

    def _project(self, checkout: Checkout) -> Path:
        return self._folder / hashlib.sha256(checkout.path).hexdigest()[:16]

    def _reusable(self, project: Path, held: ExitStack) -> Path | None:
        folders = sorted(_children(project), key=_last_used, reverse=True)
        for need in (Need.NONE, Need.CONVENIENT) if len(folders) >= PER_PROJECT else (Need.NONE,):
            for folder in folders:
                if self._lock_if(folder, need, held):
                    return folder
        return None

    def _new(self, project: Path, held: ExitStack) -> Path:
        self.trim()
        while True:  # Another process may take a new folder before its maker has locked it.
            folder = project / os.urandom(4).hex()
            folder.mkdir()
            if self._lock_if(folder, Need.NONE, held):
                return folder

    def _lock_if(self, folder: Path, at_most: Need, held: ExitStack) -> bool:
        with ExitStack() as trying:
            try:
                trying.enter_context(files.locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
            except OSError:
                return False
            if not folder.exists() or self._need_of(folder) > at_most:
                return False
            held.push(trying.pop_all())
            return True

    def _need_of(self, folder: Path) -> Need:
        need = self._need(claim) if (claim := _claim(folder)) else Need.NONE
        return Need.ONLY_COPY if need and (folder / "at-work").exists() else need


@contextmanager
def _at_work(folder: Path) -> Iterator[None]:
    """A process that is killed leaves this mark, since it has had no chance to store its work."""
    _mark(folder, "at-work")
    yield
    (folder / "at-work").unlink()


def _mark(folder: Path, name: str, text: str = "") -> None:
    if (mark := folder / name).is_dir():
        files.remove(mark)
    mark.write_text(text)


def _children(folder: Path) -> list[Path]:
    """The folders in it. Anything else is not ours."""
    inside = folder.iterdir() if folder.is_dir() else ()
    return [path for path in inside if files.is_folder(os.fsencode(path))]


def _claim(folder: Path) -> str:
    """A claim that cannot be read is nobody's."""
    found = files.read(os.fsencode(folder / "claim"))
    return found.content.decode() if found and re.fullmatch(rb"[\w:]+", found.content) else ""


def _last_used(folder: Path) -> float:
    found = files.status(os.fsencode(folder))
    return found.st_mtime if found else 0
