"""A workspace: a private copy of the checkout as the person sees it.

Its change is found by comparing files with the snapshot, which lies outside the agent's reach.
The workspace's own `.git` is for the agent, and is never read.
"""

import hashlib
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from cleveragents.domain.change import Change, FileChange, Version, parents, path_text
from cleveragents.domain.errors import LimitError, listed
from cleveragents.workspace import bulk, files, filters
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.git import ignored
from cleveragents.workspace.listing import DEPENDENCY_NAMES, by_repository
from cleveragents.workspace.merge import FileTree
from cleveragents.workspace.private_files import PrivateText, is_notable, private_text_in
from cleveragents.workspace.repository import create_repository
from cleveragents.workspace.snapshot import Copier, Snapshot

MEGABYTE = 1 << 20
GONE = -1
SPECIAL_BITS = stat.S_ISUID | stat.S_ISGID | stat.S_ISVTX


class Capture(NamedTuple):
    """An agent's work: its change, and the ignored files and empty folders that are left out.

    `exposed` are the paths, left out or not, that may gain a secret from a private file.
    """

    change: Change
    left_out: list[str]
    exposed: list[str]


class Touched(NamedTuple):
    """The size of each file that may differ from the snapshot, or GONE, and the new folders."""

    sizes: dict[bytes, int]
    folders: set[bytes]


class Workspace:
    def __init__(self, folder: Path, checkout: Checkout) -> None:
        self.folder, self.checkout = folder, checkout
        self.tree, self.scratch = folder / "tree", folder / "scratch"
        self.layers = folder / "layers"
        self._path = os.fsencode(self.tree)
        self._copier = Copier(checkout, self.tree, folder / "originals")

    @cached_property
    def snapshot(self) -> Snapshot:
        try:
            return msgspec.msgpack.decode((self.folder / "snapshot").read_bytes(), type=Snapshot)
        except (OSError, msgspec.DecodeError):
            return Snapshot()  # With nothing to go by, a refresh copies every file.

    def exists(self) -> bool:
        return self.tree.is_dir() and (self.folder / "snapshot").is_file()

    def refresh(self, state_folder: Path) -> None:
        """Make this a copy of the checkout as it is now, with nothing left of its last use."""
        with self.checkout.reading():
            try:
                self._copy_checkout(state_folder)
            except (OSError, RecursionError):  # Its last use may have left it in any state at all.
                for name in ("snapshot", "snapshot.new", "tree", "originals"):
                    files.remove(self.folder / name)
                self.snapshot = Snapshot()
                self._copy_checkout(state_folder)
            borrowed = create_repository(self.checkout, self.tree, self.folder / "borrowed")
            if self.checkout.filter_names:
                filters.stand_in_for_filters(self.checkout, self.tree)
        self.snapshot.borrowed = [(str(real), str(seen)) for real, seen in borrowed]
        self._save()

    def adopt_setup(self) -> None:
        """Take what `setup` made as the baseline, and undo its edits to the project's files."""
        snapshot, touched = self.snapshot, self._touched()
        made = touched.sizes.keys() - snapshot.entries.keys()
        snapshot.from_setup = self._signatures(self._ignored(made))
        snapshot.generated = made - snapshot.from_setup.keys()
        snapshot.entries |= {path: self._copier.adopt(path) for path in snapshot.generated}
        snapshot.folders |= touched.folders
        self.put(self._edited(touched.sizes, {}))
        self._save()

    def altered_since_setup(self) -> list[bytes]:
        """The ignored files from `setup` that have changed or gone."""
        made = self.snapshot.from_setup
        return sorted(path for path, now in self._signatures(made).items() if now != made[path])

    def drop_setup(self) -> None:
        """Remove the ignored files from `setup`. With only some gone, it might not make them."""
        made = self.snapshot.from_setup
        self.put(dict.fromkeys(made))
        self._remove_if_empty(
            filter(FileTree(self._path).is_folder, set().union(*map(parents, made)))
        )

    def copied_by_setup(self, paths: Iterable[bytes], layer: str) -> list[bytes]:
        """The Python files of which `setup` has installed a copy, as they were in the snapshot."""
        roots = [self.tree / os.fsdecode(name) for name in self._environments()]
        roots += self.layers.glob(f"{layer}/*/written")
        sites = [bytes(site) for root in roots for site in root.glob("lib/*/site-packages")]
        entries, algorithm = self.snapshot.entries, self.checkout.object_format

        def is_copied(path: bytes) -> bool:
            names = (path[len(top) :] for top in (b"", *(each + b"/" for each in parents(path))))
            copies = filter(os.path.isfile, (s + b"/" + name for name in names for s in sites))
            return any(bulk.identify(copy, algorithm)[1] == entries[path][3] for copy in copies)

        return [p for p in paths if p.endswith(b".py") and p in entries and is_copied(p)]

    def put(self, versions: files.Versions) -> None:
        files.overwrite(self._path, versions)

    def capture(self, max_change_mb: int) -> Capture:
        snapshot, (sizes, folders) = self.snapshot, self._touched()
        left_out = self._ignored(sizes.keys() - snapshot.entries.keys()).difference(snapshot.absent)
        left_out |= snapshot.provided.intersection(sizes)
        # Weigh the change before reading any of it, so that a huge one is refused quickly.
        weights = self._weights({path: sizes[path] for path in sizes.keys() - left_out})
        _require_within(max_change_mb, weights)
        found = (self._file_change(path, sizes[path]) for path in sorted(weights))
        change: Change = [file for file in found if file]
        private = self._private_text(change, sizes)
        left_out |= private.copies
        change = [file for file in change if file.path not in left_out]
        if self.checkout.filter_names:
            as_left, change = change, filters.as_checked_out(self.checkout, change)
            meant = {file.path: file.before for file in as_left} | dict(files.outcome(change))
            self.put({f.path: meant[f.path] for f in as_left if f.after != meant[f.path]})
        empty = folders.difference(*(parents(path) for path in sizes if sizes[path] != GONE))
        left_out |= {folder + b"/" for folder in empty}
        exposed = sorted(map(path_text, private.exposed))
        return Capture(change, self._outermost(left_out, change), exposed)

    def restore(self, versions: files.Versions) -> None:
        """Make the tree exactly the snapshot with `versions` over it. Installed packages stay."""
        sizes, folders = self._touched()
        new = sizes.keys() - self.snapshot.entries.keys() - versions.keys()
        environments = tuple(name + b"/" for name in self._environments())

        def is_installed(path: bytes) -> bool:
            return path.startswith(environments) or not DEPENDENCY_NAMES.isdisjoint(
                path.split(b"/")
            )

        self.put(dict.fromkeys(new - self._ignored(filter(is_installed, new))))
        self._remove_if_empty(folder for folder in folders if not is_installed(folder))
        self.put(self._edited(sizes, versions))

    def drop_emptied(self, versions: files.Versions) -> None:
        """Remove the folders that these deletions leave empty, as Apply will."""
        above = {folder for path in versions if not versions[path] for folder in parents(path)}
        above.difference_update(*map(parents, self.snapshot.dependencies))
        self._remove_if_empty(filter(FileTree(self._path).is_folder, above))

    def undo_edits(self, versions: files.Versions) -> list[bytes]:
        """Restore the project's own files, and leave what is built. Return those restored."""
        snapshot = self.snapshot
        edited = self._edited(self._touched().sizes, versions)
        project = sorted(
            edited.keys() - snapshot.provided - snapshot.generated.difference(versions)
        )
        self.put({path: edited[path] for path in project})
        return project

    def fingerprint(self, versions: files.Versions) -> str:
        """What identifies the whole tree that is the snapshot with `versions` laid over it."""
        entries, generated = self.snapshot.entries, self.snapshot.generated
        tree = {path: entry[2:] for path, entry in entries.items() if path not in generated}
        for path, version in versions.items():
            tree.pop(path, None)
            if version:
                tree[path] = (version.mode, self._copier.object_id(version.content))
        return hashlib.sha256(msgspec.msgpack.encode(sorted(tree.items()))).hexdigest()

    def _copy_checkout(self, state_folder: Path) -> None:
        files.remove(self.scratch)
        files.remove(self.layers)
        for folder in (self.tree, self.scratch, self.folder / "originals"):
            folder.mkdir(exist_ok=True)
        self.snapshot = self._copier.refresh(self.snapshot, state_folder)

    def _private_text(self, change: Change, sizes: dict[bytes, int]) -> PrivateText:
        """A large private file is no list of secrets, and is known only by an exact copy."""
        entries, private = self.snapshot.entries, self.snapshot.private
        if not (private and change):
            return PrivateText(set(), set())
        public = {entry[3] for path, entry in entries.items() if path not in private}
        texts = {
            path: self._copier.original(path, entries[path]).content
            for path in private
            if not (now := files.status(self.checkout.path + b"/" + path)) or now.st_size < MEGABYTE
        }
        notable = (path for path in private if path not in texts or is_notable(texts[path]))
        ids = {entries[path][3] for path in notable} - public
        moved = {path for path in private if sizes.get(path) == GONE and entries[path][3] in ids}
        copies, exposed = private_text_in(self.checkout, change, texts, moved)
        exact = {
            f.path for f in change if f.after and self._copier.object_id(f.after.content) in ids
        }
        return PrivateText(copies | exact, exposed - exact)

    def _touched(self) -> Touched:
        snapshot, entries = self.snapshot, self.snapshot.entries
        present, folders = files.scan(self._path, {*snapshot.dependencies, *snapshot.from_setup})
        sizes = dict.fromkeys(entries.keys() - present.keys(), GONE)
        for path, signature in present.items():
            entry = entries.get(path)
            if signature is None:  # A pipe or socket, which would block its reader.
                files.remove(self._path + b"/" + path)
                if entry:
                    sizes[path] = GONE
            elif entry is None or entry[1] != signature:
                sizes[path] = os.lstat(self._path + b"/" + path).st_size
        return Touched(sizes, set(folders) - snapshot.folders)

    def _environments(self) -> list[bytes]:
        """The dependency folders, and the virtual environments that `setup` made."""
        marks = (path for path in self.snapshot.from_setup if path.endswith(b"/pyvenv.cfg"))
        return [*self.snapshot.dependencies, *map(os.path.dirname, marks)]

    def _signatures(self, paths: Iterable[bytes]) -> dict[bytes, int | None]:
        every = list(paths)
        return dict(zip(every, bulk.signatures(every, self._path), strict=True))

    def _remove_if_empty(self, folders: Iterable[bytes]) -> None:
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                os.rmdir(self._path + b"/" + folder)

    def _ignored(self, paths: Iterable[bytes]) -> set[bytes]:
        """Those that their own repository would ignore, by the ignore files in this tree."""
        found = set[bytes]()
        for top, inside in by_repository(self.snapshot.nested, paths).items():
            name = os.fsdecode(top)
            repository = Checkout(self.checkout.root / name) if top else self.checkout
            found |= {top + path for path in ignored(repository.git_in(self.tree / name), inside)}
        return found

    def _weights(self, sizes: dict[bytes, int]) -> dict[bytes, int]:
        """The larger of each file's two sizes. One that plainly ends as it began is dropped."""
        weights = {}
        for path, size in sizes.items():
            known = path in self.snapshot.entries
            was = files.status(self.checkout.path + b"/" + path) if known else None
            if not (was and was.st_size == size and self._is_as_it_was(path)):
                weights[path] = max(size, was.st_size if was else 0)
        return weights

    def _file_change(self, path: bytes, size: int) -> FileChange | None:
        entry = self.snapshot.entries.get(path)
        if entry and size != GONE and self._is_as_it_was(path):
            return None
        now = files.read(self._path + b"/" + path) if size != GONE else None
        after = Version(now.mode & ~SPECIAL_BITS, now.content) if now else None
        if entry and path not in self.snapshot.generated:
            return FileChange(path, self._copier.original(path, entry), after)
        return FileChange(path, None, after) if after else None

    def _edited(self, sizes: dict[bytes, int], versions: files.Versions) -> files.Versions:
        """What each file of the snapshot or of `versions` should be, where it is not."""
        entries, tree = self.snapshot.entries, FileTree(self._path)
        edited = {path: wanted for path, wanted in versions.items() if tree.read(path) != wanted}
        for path in (sizes.keys() & entries.keys()) - versions.keys():
            if sizes[path] == GONE or not self._is_as_it_was(path):
                edited[path] = self._copier.original(path, entries[path])
        return edited

    def _outermost(self, left_out: set[bytes], change: Change) -> list[str]:
        """The paths for a reader, with a folder of which nothing lands standing for its files."""
        known = self.snapshot.folders.union(*(parents(file.path) for file in change))
        tops = (next((f + b"/" for f in parents(p) if f not in known), p) for p in left_out)
        return sorted(set(map(path_text, tops)))

    def _is_as_it_was(self, path: bytes) -> bool:
        _, _, mode, object_id = self.snapshot.entries[path]
        now = bulk.identify(self._path + b"/" + path, self.checkout.object_format)
        return (now[0] & ~SPECIAL_BITS, now[1]) == (mode & ~SPECIAL_BITS, object_id)

    def _save(self) -> None:
        draft = self.folder / "snapshot.new"
        files.remove(draft)
        draft.write_bytes(msgspec.msgpack.encode(self.snapshot))
        files.remove(self.folder / "snapshot")
        draft.replace(self.folder / "snapshot")


def _require_within(max_change_mb: int, sizes: dict[bytes, int]) -> None:
    if (total := sum(sizes.values())) > max_change_mb * MEGABYTE:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)
        named = (f"{path_text(path)} ({sizes[path] / MEGABYTE:,.1f} MB)" for path in largest)
        raise LimitError(
            f"The change is {total / MEGABYTE:,.0f} MB, over the limit of {max_change_mb} MB. "
            f"Largest: {listed(named, most=5)}.",
            ("max_change_mb", total // MEGABYTE + 1),
            hint="Ignore those paths in .gitignore, or retry with a higher limit.",
        )
