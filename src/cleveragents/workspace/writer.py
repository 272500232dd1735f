"""Writing a merged change into the checkout, whole or not at all.

Every new file is first written beside its target and synced, so a full disk stops the work before
anything is touched. Renames then swap them in. Each path therefore always holds its old version
or its new one, and `settle` can tell how far an interrupted write came.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from cleveragents.domain.change import Change, FileChange, parents, path_text
from cleveragents.domain.errors import DISK_HINT, ConflictError, StorageError
from cleveragents.workspace import files
from cleveragents.workspace.merge import Ground, conflict


class Progress(NamedTuple):
    """The paths of an interrupted write that hold its new version, its old one, or neither."""

    written: Change
    unwritten: Change
    edited: Change
    reached_end: bool


class Writer:
    """`tag` names the drafts. `folders` stay even if empty, or come back with their modes."""

    def __init__(self, root: bytes, tag: str, folders: Mapping[bytes, int]) -> None:
        self._root, self._folders = root + b"/", folders
        self._draft_prefix = b".cleveragents-" + tag.encode()

    def write(self, change: Change) -> None:
        drafts: dict[bytes, bytes] = {}
        path = b""
        try:
            for number, file in enumerate(change):
                path = file.path
                if file.after:
                    drafts[path] = self._draft(number, file)
            for draft in drafts.values():
                if not os.path.islink(draft):
                    files.sync(draft)
            ground = Ground(self._root)
            if edited := [file for file in change if ground.read(file.path) != file.before]:
                raise _overtaken(edited)
            for file in _in_order(change):
                path = file.path
                self._swap(file, drafts.get(path))
        except OSError as error:
            raise StorageError(
                f"Cannot write {path_text(path)}: {error.strerror}.",
                hint=DISK_HINT,
            ) from error
        self.finish(change)

    def finish(self, change: Change) -> None:
        """Remove the folders that the change emptied, and make its renames durable."""
        emptied = {folder for file in change if not file.after for folder in parents(file.path)}
        for folder in sorted(emptied.intersection(self._existing_folders(change)), reverse=True):
            with suppress(OSError):
                # The person's shell may be standing in it.
                stays = os.path.samefile(self._root + folder, os.curdir)
                if not stays and folder not in self._folders:
                    os.rmdir(self._root + folder)
        for folder in self._existing_folders(change):
            files.sync(self._root + folder)

    def settle(self, change: Change) -> Progress:
        """Clear away the drafts of a write that stopped, and see how far it came."""
        for folder in self._existing_folders(change):
            for name in os.listdir(self._root + folder):
                if name.startswith(self._draft_prefix):
                    os.unlink(os.path.join(self._root + folder, name))
        ground = Ground(self._root)
        sides = [(file, ground.read(file.path)) for file in _in_order(change)]
        return Progress(
            [file for file, now in sides if now == file.after],
            [file for file, now in sides if now == file.before],
            [file for file, now in sides if now not in (file.before, file.after)],
            all(now != file.before for file, now in sides)
            and all(now == file.after for file, now in sides[-1:]),
        )

    def undo(self, progress: Progress) -> None:
        """Put back the paths that hold the new version. What was edited since is left alone."""
        ground, back = Ground(self._root), [file.swapped() for file in progress.written]
        deleted = {file.path for file in back if not file.after}
        free = [file for file in back if file.before or not ground.obstacle(file.path, deleted)]
        self.write(free)
        self.finish([file.swapped() for file in progress.unwritten])

    def _draft(self, number: int, file: FileChange) -> bytes:
        assert file.after
        folder = self._root
        for parent in parents(file.path):
            if not files.is_folder(self._root + parent):
                break
            folder = self._root + parent + b"/"
        draft = b"%s%s-%d" % (folder, self._draft_prefix, number)
        files.create(draft, file.after, like=files.status(self._root + file.path))
        return draft

    def _swap(self, file: FileChange, draft: bytes | None) -> None:
        target = self._root + file.path
        if draft and not file.before:
            self._make_way(file.path)
        if files.read(target) != file.before:
            raise _overtaken([file])
        if draft:
            os.rename(draft, target)
        else:
            os.unlink(target)

    def _make_way(self, path: bytes) -> None:
        for folder in parents(path):
            if not files.is_folder(self._root + folder):
                os.mkdir(self._root + folder, self._folders.get(folder, 0o777))
                if folder in self._folders:
                    os.chmod(self._root + folder, self._folders[folder])
        if not os.path.islink(self._root + path):
            for emptied, _, _ in os.walk(self._root + path, topdown=False):
                os.rmdir(emptied)

    def _existing_folders(self, change: Change) -> list[bytes]:
        return [b"", *Ground(self._root).folders(change)]


def _overtaken(edited: Change) -> ConflictError:
    clashes = [f"{path_text(file.path)} (changed just now)" for file in edited]
    return conflict(clashes, hint="Run the command again, to merge with those edits too.")


def _in_order(change: Change) -> Change:
    """Deletions come first, since they may make room for a file or a folder."""
    return sorted(change, key=lambda file: file.after is not None)
