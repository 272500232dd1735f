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
from cleveragents.workspace.copies import Copies
from cleveragents.workspace.git import NO_CONFIG, Git, ignored
from cleveragents.workspace.listing import BUILD_NAME, by_repository
from cleveragents.workspace.merge import FileTree
from cleveragents.workspace.moved_out import put_back
from cleveragents.workspace.private_files import (
    PrivateText,
    as_read_in,
    gaining_a_variables_secret,
    is_notable,
    private_text_in,
    secret_values,
)
from cleveragents.workspace.repository import create_repository
from cleveragents.workspace.snapshot import Copier, Snapshot

MEGABYTE = 1 << 20
GONE = -1
SPECIAL_BITS = stat.S_ISUID | stat.S_ISGID | stat.S_ISVTX

FileIds = dict[bytes, tuple[int, bytes]]


class Capture(NamedTuple):
    """An agent's work: its change, and the ignored files and empty folders that are left out.

    `exposed` are the paths, left out or not, that may gain a secret of a variable or private file.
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
        self.layer = folder / "layers"
        self.copies = Copies(self.tree, folder / "copies")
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
            self.snapshot.head = self.checkout.head()
            if self.checkout.filter_names:
                filters.stand_in_for_filters(self.checkout, self.tree)
        self.snapshot.borrowed = [(str(real), str(seen)) for real, seen in borrowed]
        self.save()

    def adopt(self, versions: files.Versions) -> None:
        """Write these versions, and take them for the snapshot's own."""
        entries = self.snapshot.entries
        self.put(versions)
        for path, version in versions.items():
            entries.pop(path, None)
            if version:
                entries[path] = self._copier.adopt(path)
                self.snapshot.folders.update(parents(path))
        emptied = {folder for path in versions if not versions[path] for folder in parents(path)}
        emptied.difference_update(*map(parents, self.snapshot.dependencies))
        for folder in sorted(filter(FileTree(self._path).is_folder, emptied), reverse=True):
            with suppress(OSError):
                os.rmdir(self._path + b"/" + folder)

    def become_like(self, other: "Workspace") -> None:
        """Take the files and the HEAD of the other's snapshot, if the checkout has moved since."""
        ids = other.file_ids()
        self.adopt(
            {
                path: other.original(path) if path in ids else None
                for path in differing(ids, self.file_ids())
            }
        )
        if (head := other.snapshot.head) and head != self.snapshot.head:
            Git(self.tree, NO_CONFIG).attempt("reset", "-q", head, "--")

    def original(self, path: bytes) -> Version:
        return self._copier.original(path, self.snapshot.entries[path])

    def file_ids(self) -> FileIds:
        """The mode and object id of each of the project's files in the snapshot."""
        entries, generated = self.snapshot.entries, self.snapshot.generated
        return {path: entry[2:] for path, entry in entries.items() if path not in generated}

    def put(self, versions: files.Versions) -> None:
        files.overwrite(self._path, versions)

    def capture(self, max_change_mb: int) -> Capture:
        put_back(self.layer, self.tree)
        snapshot, (sizes, folders) = self.snapshot, self.touched()
        left_out = self.ignored(sizes.keys() - snapshot.entries.keys()).difference(snapshot.absent)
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
        exposing = private.exposed | gaining_a_variables_secret(self.checkout, change)
        exposed = sorted(map(path_text, exposing))
        return Capture(change, self._outermost(left_out, change), exposed)

    def undo_edits(self) -> list[bytes]:
        """Restore the project's own files, and leave what is built. Return those restored."""
        snapshot, sizes = self.snapshot, self.touched().sizes
        own = (sizes.keys() & snapshot.entries.keys()) - snapshot.provided - snapshot.generated
        edited = sorted(p for p in own if sizes[p] == GONE or not self._is_as_it_was(p))
        self.put({path: self.original(path) for path in edited})
        return edited

    def fingerprint(self, versions: files.Versions) -> str:
        """What identifies the whole tree that is the snapshot with `versions` laid over it."""
        tree = self.file_ids()
        for path, version in versions.items():
            tree.pop(path, None)
            if version:
                tree[path] = (version.mode, self._copier.object_id(version.content))
        return hashlib.sha256(msgspec.msgpack.encode(sorted(tree.items()))).hexdigest()

    @cached_property
    def private_values(self) -> tuple[str, ...]:
        """The secrets in the `.worktreeinclude` files, as those were in the snapshot."""
        return secret_values(self.checkout, self._private_files().values())

    def left_out(self, paths: Iterable[str]) -> list[str]:
        """Of the person's files that git ignores, those among `paths` that are not provided."""
        snapshot, root = self.snapshot, self.checkout.path + b"/"
        provided = {*snapshot.packages, *snapshot.unwatched, *snapshot.objects}
        found = set()
        for path in (each for each in map(os.fsencode, paths) if os.path.exists(root + each)):
            way = (*parents(path), path)
            is_built = any(BUILD_NAME.fullmatch(os.path.basename(each)) for each in way)
            is_provided = any(each in provided or each in snapshot.entries for each in way)
            if not is_provided and not (is_built or os.path.lexists(self._path + b"/" + path)):
                found.add(next((each for each in way if os.path.islink(root + each)), path))
        return sorted(map(path_text, self.ignored(found))) if found else []

    def _private_files(self) -> dict[bytes, bytes]:
        """A large private file is no list of secrets, and is known only by an exact copy."""
        return {
            path: self.original(path).content
            for path in self.snapshot.private & self.snapshot.entries.keys()
            if not (now := files.status(self.checkout.path + b"/" + path)) or now.st_size < MEGABYTE
        }

    def _copy_checkout(self, state_folder: Path) -> None:
        self.copies.shelve()
        for left_over in (self.scratch, self.layer, self.folder / "rests-on"):
            files.remove(left_over)
        for folder in (self.tree, self.scratch, self.folder / "originals"):
            folder.mkdir(exist_ok=True)
        self.snapshot = self._copier.refresh(self.snapshot, state_folder)
        # A private file may be a link to one that no command can see, so it becomes a copy.
        links = (path for path in self.snapshot.private if os.path.islink(self._path + b"/" + path))
        found = as_read_in(self.checkout, links)
        self.adopt({path: Version(stat.S_IFREG | 0o600, found[path]) for path in found})

    def _private_text(self, change: Change, sizes: dict[bytes, int]) -> PrivateText:
        entries, private = self.snapshot.entries, self.snapshot.private
        if not (private and change):
            return PrivateText(set(), set())
        public = {entry[3] for path, entry in entries.items() if path not in private}
        texts = self._private_files()
        notable = (path for path in private if path not in texts or is_notable(texts[path]))
        ids = {entries[path][3] for path in notable} - public
        moved = {path for path in private if sizes.get(path) == GONE and entries[path][3] in ids}
        copies, exposed = private_text_in(self.checkout, change, texts, moved)
        exact = {
            f.path for f in change if f.after and self._copier.object_id(f.after.content) in ids
        }
        rules = {file.path for file in change if os.path.basename(file.path) == b".gitignore"}
        if rules and private - self.ignored(private):  # The next `git add` would take them.
            exposed |= rules
        return PrivateText(copies | exact, exposed - exact)

    def touched(self) -> Touched:
        snapshot, entries = self.snapshot, self.snapshot.entries
        present, folders = files.scan(self._path, {*snapshot.dependencies, *snapshot.unwatched})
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

    def ignored(self, paths: Iterable[bytes]) -> set[bytes]:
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

    def _outermost(self, left_out: set[bytes], change: Change) -> list[str]:
        """The paths for a reader, with a folder of which nothing lands standing for its files."""
        known = self.snapshot.folders.union(*(parents(file.path) for file in change))
        tops = (next((f + b"/" for f in parents(p) if f not in known), p) for p in left_out)
        return sorted(set(map(path_text, tops)))

    def _is_as_it_was(self, path: bytes) -> bool:
        _, _, mode, object_id = self.snapshot.entries[path]
        now = bulk.identify(self._path + b"/" + path, self.checkout.object_format)
        return (now[0] & ~SPECIAL_BITS, now[1]) == (mode & ~SPECIAL_BITS, object_id)

    def save(self) -> None:
        draft = self.folder / "snapshot.new"
        files.remove(draft)
        draft.write_bytes(msgspec.msgpack.encode(self.snapshot))
        files.remove(self.folder / "snapshot")
        draft.replace(self.folder / "snapshot")


def differing(one: FileIds, other: FileIds) -> set[bytes]:
    return {path for path, _ in one.items() ^ other.items()}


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
