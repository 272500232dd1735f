"""Copying a checkout into a workspace, and remembering each file as it was."""

import hashlib
import os
import shutil
import stat
import time
from pathlib import Path

import msgspec

from cleveragents.domain.change import LINK_MODE, Version, parents, path_text
from cleveragents.domain.errors import StorageError
from cleveragents.workspace import files
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.listing import LS_FILES, Listing

CHUNK_BYTES = 1 << 20
# A file changed this recently could change again and keep its timestamps, so it is copied again.
SETTLING_NS = 20_000_000
COARSE_SETTLING_NS = 2_000_000_000

# The signatures of a file in the checkout and of its copy, then its mode and git object id.
Entry = tuple[int, int, int, bytes]


class Snapshot(msgspec.Struct):
    """What a workspace held before any work: the baseline of its change."""

    entries: dict[bytes, Entry] = {}
    provided: set[bytes] = set()
    private: set[bytes] = set()
    absent: list[bytes] = []
    dependencies: list[bytes] = []
    from_setup: set[bytes] = set()
    borrowed: list[tuple[str, str]] = []


class Copier:
    """Keeps `tree` equal to a checkout, copying only what differs.

    A file's original bytes are borrowed from the project's objects when git has them, and
    otherwise kept in `originals`.
    """

    def __init__(self, checkout: Checkout, tree: Path, originals: Path) -> None:
        self._checkout, self._tree, self._originals = checkout, os.fsencode(tree), originals
        self._source = checkout.path

    def refresh(self, last: Snapshot, listing: Listing) -> Snapshot:
        present, folders = files.scan(self._tree, {b".git"}, enter_git=True)
        wanted = listing.signatures
        entries = {
            path: entry
            for path, entry in last.entries.items()
            if entry[0] == wanted.get(path) and entry[1] == present.get(path)
        }
        for path in present.keys() - entries.keys():
            os.unlink(self._tree + b"/" + path)
        self._arrange_folders(folders, listing)
        if stale := [path for path in wanted if path not in entries]:
            in_git = {
                line.split(b" ", 2)[1] for line in self._checkout.git.records(*LS_FILES, "-s")
            }
            entries |= {path: entry for path in stale if (entry := self._copy(path, in_git))}
            self._drop_unused_originals(entries)
        return Snapshot(
            entries, listing.provided, listing.private, listing.absent, listing.dependencies
        )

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
                hint="Retry the plan with `--fresh`.",
            )
        return Version(mode, blob.stdout)

    def object_id(self, content: bytes) -> bytes:
        return hashlib.new(
            self._checkout.object_format, b"blob %d\0%s" % (len(content), content)
        ).digest()

    def identify(self, file: bytes) -> tuple[int, bytes]:
        """The mode and object id of a file of any size."""
        found = os.lstat(file)
        if stat.S_ISLNK(found.st_mode):
            return LINK_MODE, self.object_id(os.readlink(file))
        digest = hashlib.new(self._checkout.object_format, b"blob %d\0" % found.st_size)
        with open(file, "rb") as reader:
            while chunk := reader.read(min(found.st_size + 1, CHUNK_BYTES)):
                digest.update(chunk)
        return found.st_mode, digest.digest()

    def _arrange_folders(self, present: list[bytes], listing: Listing) -> None:
        holders = {path.rpartition(b"/")[0] for path in listing.signatures}.union(
            listing.submodules
        )
        needed = holders.union(*map(parents, holders)) - {b""}
        mode_when_new = stat.S_IMODE(self._originals.stat().st_mode)
        for folder in (*reversed(present), b"."):
            if folder in needed or folder == b".":
                os.chmod(self._tree + b"/" + folder, mode_when_new)
            else:
                os.rmdir(self._tree + b"/" + folder)
        for folder in sorted(needed.difference(present)):
            os.mkdir(self._tree + b"/" + folder)

    def _copy(self, path: bytes, in_git: set[bytes]) -> Entry | None:
        """None if the person deleted the file after it was listed."""
        source, target = self._source + b"/" + path, self._tree + b"/" + path
        if (found := files.status(source)) is None:
            return None
        if stat.S_ISLNK(found.st_mode):
            mode, link = LINK_MODE, os.readlink(source)
            os.symlink(link, target)
            object_id = self.object_id(link)
        else:
            mode, object_id = found.st_mode, self._copy_bytes(source, target, found)
        if object_id.hex().encode() not in in_git:
            self._keep_original(target, object_id)
        whole_seconds = found.st_ctime_ns % 1_000_000_000 == 0
        settled = time.time_ns() - found.st_ctime_ns > (
            COARSE_SETTLING_NS if whole_seconds else SETTLING_NS
        )
        return files.signature(found) * settled, files.signature(os.lstat(target)), mode, object_id

    def _copy_bytes(self, source: bytes, target: bytes, found: os.stat_result) -> bytes:
        digest = hashlib.new(self._checkout.object_format, b"blob %d\0" % found.st_size)
        with (
            open(source, "rb", buffering=0) as reader,
            open(target, "xb", buffering=4096) as writer,
        ):
            while chunk := reader.read(min(found.st_size + 4096, CHUNK_BYTES)):
                digest.update(chunk)
                writer.write(chunk)
            writer.flush()
            os.fchmod(writer.fileno(), stat.S_IMODE(found.st_mode))
            os.utime(writer.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))
            resized = writer.tell() != found.st_size
        if resized:  # It was being written, and git's hash begins with the size.
            return self.identify(target)[1]
        return digest.digest()

    def _keep_original(self, copy: bytes, object_id: bytes) -> None:
        kept = os.fsencode(self._originals / object_id.hex())
        files.remove(kept)
        shutil.copyfile(copy, kept, follow_symlinks=False)

    def _drop_unused_originals(self, entries: dict[bytes, Entry]) -> None:
        if kept := {bytes.fromhex(name) for name in os.listdir(self._originals)}:
            for object_id in kept.difference(entry[3] for entry in entries.values()):
                (self._originals / object_id.hex()).unlink()
