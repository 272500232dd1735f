"""A workspace: a private copy of the checkout as the person sees it.

Its change is found by comparing files with the snapshot, which lies outside the agent's reach.
The workspace's own `.git` is for the agent, and is never read.
"""

import hashlib
import os
import stat
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from cleveragents.domain.change import Change, FileChange, Version, parents, path_text
from cleveragents.domain.errors import LimitError, listed
from cleveragents.workspace import bulk, files
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.listing import DEPENDENCY_NAMES
from cleveragents.workspace.repository import create_repository
from cleveragents.workspace.snapshot import Copier, Snapshot

MEGABYTE = 1 << 20
SPECIAL_BITS = stat.S_ISUID | stat.S_ISGID | stat.S_ISVTX


class Capture(NamedTuple):
    """An agent's work: its change, and the ignored paths that it wrote, which are no part of it."""

    change: Change
    left_out: list[bytes]


class Workspace:
    def __init__(self, folder: Path, checkout: Checkout) -> None:
        self.folder, self.checkout = folder, checkout
        self.tree, self.scratch = folder / "tree", folder / "scratch"
        self._path = os.fsencode(self.tree)
        self._copier = Copier(checkout, self.tree, folder / "originals")

    @cached_property
    def snapshot(self) -> Snapshot:
        try:
            return msgspec.msgpack.decode((self.folder / "snapshot").read_bytes(), type=Snapshot)
        except (FileNotFoundError, msgspec.DecodeError):
            return Snapshot()  # With nothing to go by, a refresh copies every file.

    def exists(self) -> bool:
        return self.tree.is_dir() and (self.folder / "snapshot").is_file()

    def refresh(self, state_folder: Path) -> None:
        """Make this a copy of the checkout as it is now, with nothing left of its last use."""
        files.remove(self.scratch)
        for folder in (self.tree, self.scratch, self.folder / "originals"):
            folder.mkdir(exist_ok=True)
        with self.checkout.reading():
            self.snapshot = self._copier.refresh(self.snapshot, state_folder)
            borrowed = create_repository(self.checkout, self.tree, self.folder / "borrowed")
        self.snapshot.borrowed = [(str(real), str(seen)) for real, seen in borrowed]
        self._save()

    def adopt_setup(self) -> None:
        """Keep the files that `setup` made out of any change, and undo its edits to the others."""
        self.snapshot.from_setup = set(self._touched()) - self.snapshot.entries.keys()
        self.restore([])
        self._save()

    def put(self, versions: files.Versions) -> None:
        files.overwrite(self._path, versions)

    def capture(self, max_change_mb: int) -> Capture:
        entries, touched = self.snapshot.entries, self._touched()
        new = [path for path in touched if path not in entries]
        left_out = self.checkout.ignored(new, self.tree).difference(self.snapshot.absent)
        left_out |= self.snapshot.provided.intersection(touched)
        # Weigh the change before reading any of it, so that a huge one is refused quickly.
        sizes = {}
        for path in touched.keys() - left_out:
            was = files.status(self.checkout.path + b"/" + path) if path in entries else None
            if not (was and was.st_size == touched[path] and self._is_as_it_was(path)):
                sizes[path] = max(touched[path], was.st_size if was else 0)
        _require_within(max_change_mb, sizes)
        change = []
        for path in sorted(sizes):
            after = files.read(self._path + b"/" + path) if touched[path] >= 0 else None
            if after:
                after = Version(after.mode & ~SPECIAL_BITS, after.content)
            if not (after and path in entries and self._is_as_it_was(path)):
                before = self._copier.original(path, entries[path]) if path in entries else None
                change.append(FileChange(path, before, after))
        return Capture(change, sorted(left_out))

    def restore(self, change: Change) -> None:
        """Make the tree exactly the snapshot plus `change`. Installed packages stay."""
        entries = self.snapshot.entries
        wanted = {file.path: file.after for file in change}
        for path in self._touched().keys() - wanted.keys():
            if path in entries:
                wanted[path] = self._copier.original(path, entries[path])
            elif DEPENDENCY_NAMES.isdisjoint(path.split(b"/")):
                wanted[path] = None
        self.put(wanted)

    def fingerprint(self, versions: files.Versions) -> str:
        """What identifies the whole tree that is the snapshot with `versions` laid over it."""
        tree = {path: entry[2:] for path, entry in self.snapshot.entries.items()}
        for path, version in versions.items():
            tree.pop(path, None)
            if version:
                tree[path] = (version.mode, self._copier.object_id(version.content))
        return hashlib.sha256(msgspec.msgpack.encode(sorted(tree.items()))).hexdigest()

    def outermost_new(self, paths: Iterable[bytes]) -> list[str]:
        """The paths for a reader, with a folder that the snapshot lacks standing for its files."""
        known = {path.rpartition(b"/")[0] for path in self.snapshot.entries}
        known = known.union(*map(parents, known))
        tops = (next((f + b"/" for f in parents(path) if f not in known), path) for path in paths)
        return sorted(set(map(path_text, tops)))

    def _touched(self) -> dict[bytes, int]:
        """The size of each path that may differ from the snapshot, and -1 for one that is gone."""
        entries = self.snapshot.entries
        present, _ = files.scan(
            self._path, {*self.snapshot.dependencies, *self.snapshot.from_setup}
        )
        touched = dict.fromkeys(entries.keys() - present.keys(), -1)
        for path, signature in present.items():
            if (entry := entries.get(path)) is None or entry[1] != signature:
                found = os.lstat(self._path + b"/" + path)
                if files.is_file(found.st_mode):
                    touched[path] = found.st_size
                    continue
                os.unlink(self._path + b"/" + path)  # A pipe or socket would block its reader.
                if entry:
                    touched[path] = -1
        return touched

    def _is_as_it_was(self, path: bytes) -> bool:
        _, _, mode, object_id = self.snapshot.entries[path]
        now = bulk.identify(self._path + b"/" + path, self.checkout.object_format)
        return (now[0] & ~SPECIAL_BITS, now[1]) == (mode & ~SPECIAL_BITS, object_id)

    def _save(self) -> None:
        draft = self.folder / "snapshot.new"
        draft.write_bytes(msgspec.msgpack.encode(self.snapshot))
        draft.replace(self.folder / "snapshot")


def _require_within(max_change_mb: int, sizes: dict[bytes, int]) -> None:
    if (total := sum(sizes.values())) > max_change_mb * MEGABYTE:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)
        named = (f"{path_text(path)} ({sizes[path] / MEGABYTE:,.1f} MB)" for path in largest)
        raise LimitError(
            f"The change is {total / MEGABYTE:,.0f} MB, over the limit of {max_change_mb} MB. "
            f"Largest: {listed(named, most=5)}.",
            hint="Ignore those paths in .gitignore, or retry with a higher --max-change-mb.",
        )
