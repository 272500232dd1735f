"""Copying a checkout into a workspace, and remembering each file as it was."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from cleveragents.domain.change import Version, parents, path_text
from cleveragents.domain.errors import StorageError
from cleveragents.workspace import bulk, files
from cleveragents.workspace.bulk import Entry
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.cores import spread
from cleveragents.workspace.listing import LS_FILES, Listing

FEW_PATHS = 50


class Snapshot(msgspec.Struct):
    """What a workspace held before any work: the baseline of its change.

    The fields up to `objects` are a `Listing`'s. The rest say what was laid in for a warm start.
    `unwatched` files and folders can never join the change. `generated` files are `setup`'s that
    git does not ignore: they have entries that the checkout lacks. `sources` and `earlier_caches`
    are a `Layout`'s.
    """

    entries: dict[bytes, Entry] = {}
    folders: set[bytes] = set()
    nested: list[bytes] = []
    provided: set[bytes] = set()
    private: set[bytes] = set()
    absent: list[bytes] = []
    dependencies: list[bytes] = []
    ignored_folders: list[bytes] = []
    objects: list[bytes] = []
    head: str | None = None
    borrowed: list[tuple[str, str]] = []
    packages: list[bytes] = []
    sources: dict[bytes, list[bytes]] = {}
    earlier_caches: list[bytes] = []
    unwatched: set[bytes] = set()
    generated: set[bytes] = set()


class Copier:
    """Keeps `tree` equal to a checkout, copying only what differs.

    A file's original bytes are borrowed from the project's objects when git has them, and
    otherwise kept in `originals`.
    """

    def __init__(self, checkout: Checkout, tree: Path, originals: Path) -> None:
        self._checkout, self._tree, self._originals = checkout, os.fsencode(tree), originals
        self._source = checkout.path

    def refresh(self, last: Snapshot, state_folder: Path) -> Snapshot:
        with ThreadPoolExecutor(1) as pool:  # Each of the two mostly waits for other processes.
            listed = pool.submit(Listing, self._checkout.root, leave_out=state_folder)
            present, folders = files.scan(self._tree, {b".git"}, enter_git=True)
        listing = listed.result()
        wanted = listing.signatures
        entries = {
            path: entry
            for path, entry in last.entries.items()
            if entry[0] == wanted.get(path) and entry[1] == present.get(path)
        }
        for path in present.keys() - entries.keys():
            os.unlink(self._tree + b"/" + path)
        needed = self._arrange_folders(folders, listing)
        if stale := [path for path in wanted if path not in entries]:
            entries |= self._copy(stale)
            self._drop_unused_originals(entries)
        return Snapshot(
            entries,
            needed,
            listing.nested,
            listing.provided,
            listing.private,
            listing.absent,
            listing.dependencies,
            listing.ignored_folders,
            listing.objects,
        )

    def adopt(self, path: bytes) -> Entry:
        """The entry of a file that was made in the tree. The next refresh drops it."""
        copy = self._tree + b"/" + path
        mode, object_id = bulk.identify(copy, self._checkout.object_format)
        self._keep_original(copy, object_id)
        return 0, bulk.signature(os.lstat(copy)), mode, object_id

    def original(self, path: bytes, entry: Entry) -> Version:
        """A file as it was in the snapshot, from the first place that still has it."""
        mode, object_id = entry[2:]
        for place in (os.fsencode(self._originals / object_id.hex()), self._source + b"/" + path):
            if (found := files.read(place)) and self.object_id(found.content) == object_id:
                return Version(mode, found.content)
        blob = self._checkout.git.attempt(
            "--no-replace-objects", "cat-file", "blob", object_id.hex()
        )
        if blob.returncode != 0:
            raise StorageError(
                f"Git has pruned the version of {path_text(path)} that the plan began with.",
                hint="Retry the plan from a fresh start.",
                terminal_hint="Retry the plan with `--fresh`.",
            )
        return Version(mode, blob.stdout)

    def object_id(self, content: bytes) -> bytes:
        return bulk.object_id(content, self._checkout.object_format)

    def _arrange_folders(self, present: list[bytes], listing: Listing) -> set[bytes]:
        held = (*listing.signatures, *listing.dependencies)
        holders = {path.rpartition(b"/")[0] for path in held}.union(listing.submodules)
        needed = holders.union(*map(parents, holders)) - {b""}
        mode_when_new = stat.S_IMODE(self._originals.stat().st_mode)
        for folder in (*reversed(present), b"."):
            if folder in needed or folder == b".":
                os.chmod(self._tree + b"/" + folder, mode_when_new)
            else:
                os.rmdir(self._tree + b"/" + folder)
        for folder in sorted(needed.difference(present)):
            os.mkdir(self._tree + b"/" + folder)
        return needed

    def _copy(self, paths: list[bytes]) -> dict[bytes, Entry]:
        copied = spread(bulk.copies, paths, self._source, self._tree, self._checkout.object_format)
        entries = {path: entry for path, entry in zip(paths, copied, strict=True) if entry}
        # Git can look up a few names faster than it can list them all.
        names = [b":(literal)" + path for path in paths] if len(paths) <= FEW_PATHS else []
        in_git = set(self._checkout.git.records(*LS_FILES, "--format=%(objectname)", "--", *names))
        for path, (*_, object_id) in entries.items():
            if object_id.hex().encode() not in in_git:
                self._keep_original(self._tree + b"/" + path, object_id)
        return entries

    def _keep_original(self, copy: bytes, object_id: bytes) -> None:
        kept = os.fsencode(self._originals / object_id.hex())
        files.remove(kept)
        shutil.copyfile(copy, kept, follow_symlinks=False)

    def _drop_unused_originals(self, entries: dict[bytes, Entry]) -> None:
        if kept := set(os.listdir(self._originals)):
            for name in kept.difference(entry[3].hex() for entry in entries.values()):
                files.remove(self._originals / name)
