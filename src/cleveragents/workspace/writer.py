"""Writing files into the checkout without ever overwriting one that we have not just read.

Every new file is first written beside its target as a draft, and synced, so a full disk stops the
work before anything is touched. Then each path is swapped in three steps:

1. The old file is renamed aside. From here on nobody's save can reach it.
2. It is compared with what we expected. If it differs, someone has just saved, and it goes back.
3. The draft is linked to the path, which fails if someone has made a file there meanwhile.

Where the system can exchange two names, 1 and 3 are one step, so no reader finds the file missing.

Paths are swapped in order, so what a stopped write has done is always the start of its list. A file
that was set aside is deleted only once it is known to be the version that we replaced.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from cleveragents.domain.change import Change, FileChange, parents, path_text
from cleveragents.domain.errors import DISK_HINT, StorageError
from cleveragents.workspace import files
from cleveragents.workspace.merge import FileTree

DRAFT, OLD = b"new", b"old"
SECOND_NS = 1_000_000_000
MOST_SECONDS_AHEAD = 60


def in_order(change: Change) -> Change:
    """Deletions come first, since they may make room for a file or a folder."""
    return sorted(change, key=lambda file: file.after is not None)


class Writer:
    """Writes one `change`, given `in_order`. `tag` is in the names of its temporary files.

    `folders` stay even if they end up empty, or come back with their modes. `written` counts the
    paths that this writer has swapped.
    """

    def __init__(self, root: bytes, tag: str, change: Change, folders: Mapping[bytes, int]) -> None:
        self._root, self._tag, self._folders = root + b"/", tag.encode(), folders
        self._change = change
        self._becoming_files = {file.path for file in change if file.after}
        self._drafts: dict[bytes, bytes] = {}
        self.written = 0

    def draft(self) -> tuple[str, ...]:
        """Write the drafts, and return the stamp that each path will have once it is swapped."""
        for file in self._change:
            if file.after:
                draft = self._drafts[file.path] = self._beside(file.path, DRAFT)
                with _naming(file):
                    old = files.status(self._root + file.path)
                    files.create(draft, file.after, like=old)
                    _look_changed(draft, old)
        for draft in self._drafts.values():
            if not os.path.islink(draft):
                files.sync(draft)
        drafts = (self._drafts.get(file.path) for file in self._change)
        return tuple(_stamp(draft) if draft else "" for draft in drafts)

    def swap(self) -> None:
        """Put the drafts in place, up to the first path that someone else has changed."""
        for file in self._change:
            with _naming(file):
                if not self._swap(file):
                    return
            self.written += 1

    def count_written(self, stamps: Sequence[str]) -> int:
        """How far a write that was cut short came, going by what it left on the disk."""
        temporary = self._temporary_files()
        for count in range(len(stamps), 0, -1):
            file, stamp = self._change[count - 1], stamps[count - 1]
            was_swapped = (
                self._name(file.path, OLD) in temporary
                and self._name(file.path, DRAFT) not in temporary
                and os.path.lexists(self._root + file.path)
            )
            if file.after and (was_swapped or self.has_stamp(file.path, stamp)):
                return count
        return 0

    def has_stamp(self, path: bytes, stamp: str) -> bool:
        """Whether the file is the very one that we wrote, and not another with the same bytes."""
        return _stamp(self._root + path) == stamp

    def clear(self, replaced: Change) -> list[bytes]:
        """Remove the temporary files, and return the paths of any that had to be kept.

        An old file goes only if it is the `before` of one of the `replaced`. Any other is put back,
        or kept under a new name if its path has been taken.
        """
        temporary, kept = self._temporary_files(), []
        for name, place in temporary.items():
            if name.endswith(DRAFT):
                os.unlink(place)
        expected = {file.path: file.before for file in replaced}
        for path, after in ((file.path, file.after) for file in self._change):
            if not (old := temporary.get(self._name(path, OLD))):
                continue
            if expected.get(path) and expected[path] == files.read(old):
                os.unlink(old)
            elif after and after == files.read(old) and os.path.lexists(self._root + path):
                os.unlink(old)  # It is the draft, which was not exchanged.
            elif _stamp(old) == _stamp(self._root + path):
                os.unlink(old)  # It was being put back.
            elif not self._move_if_free(old, path):
                name = b"%s.kept-%s" % (os.path.basename(path)[:200], os.urandom(4).hex().encode())
                os.rename(old, new := os.path.join(os.path.dirname(old), name))
                kept.append(new.removeprefix(self._root))
        return kept

    def finish(self) -> None:
        """Remove the folders that the change emptied, and make its renames durable."""
        gone = (file.path for file in self._change if not file.after)
        emptied = {folder for path in gone for folder in parents(path)}
        for folder in sorted(emptied.intersection(self._existing_folders()), reverse=True):
            with suppress(OSError):
                # The person's shell may be standing in it.
                stays = os.path.samefile(self._root + folder, os.curdir)
                if not stays and folder not in self._folders:
                    os.rmdir(self._root + folder)
        for folder in self._existing_folders():
            files.sync(self._root + folder)

    def _swap(self, file: FileChange) -> bool:
        if file.before:
            if not FileTree(self._root).is_reachable(file.path):
                return False
            old = self._beside(file.path, OLD)
            if file.after and (is_done := self._exchange(file, old)) is not None:
                return is_done
            try:
                os.rename(self._root + file.path, old)
            except (FileNotFoundError, NotADirectoryError):
                return False
            if files.read(old) != file.before:
                return False
        return not file.after or self._move_if_free(self._drafts[file.path], file.path)

    def _exchange(self, file: FileChange, old: bytes) -> bool | None:
        """Swap by exchanging names. None if this disk cannot."""
        draft, target = self._drafts[file.path], self._root + file.path
        try:
            os.link(draft, old, follow_symlinks=False)
        except OSError:
            return None
        if files.read(target) != file.before:
            return False
        if not files.exchange(old, target):
            os.unlink(old)
            return None
        if files.read(old) != file.before:
            files.exchange(old, target)
            return False
        with suppress(FileNotFoundError):
            os.unlink(draft)
        return True

    def _move_if_free(self, source: bytes, path: bytes) -> bool:
        target = self._root + path
        if FileTree(self._root).obstacle(path, set()):
            return False
        try:
            self._make_way(path)
            os.link(source, target, follow_symlinks=False)
        except (FileExistsError, FileNotFoundError, NotADirectoryError):
            return False
        except OSError:  # This disk has no hard links, or the source is a folder.
            if os.path.lexists(target):
                return False
            os.rename(source, target)
        else:
            with suppress(FileNotFoundError):
                os.unlink(source)
        return True

    def _make_way(self, path: bytes) -> None:
        for folder in parents(path):
            if not files.is_folder(self._root + folder):
                os.mkdir(self._root + folder, self._folders.get(folder, 0o777))
                if folder in self._folders:
                    os.chmod(self._root + folder, self._folders[folder])
        if not os.path.islink(self._root + path):
            for emptied, _, _ in os.walk(self._root + path, topdown=False):
                os.rmdir(emptied)

    def _beside(self, path: bytes, kind: bytes) -> bytes:
        """A place in the nearest folder above the path that exists, and that the change keeps."""
        folder = self._root
        for parent in parents(path):
            if parent in self._becoming_files or not files.is_folder(self._root + parent):
                break
            folder = self._root + parent + b"/"
        return folder + self._name(path, kind)

    def _name(self, path: bytes, kind: bytes) -> bytes:
        digest = hashlib.sha256(path).hexdigest()[:16].encode()
        return b".cleveragents-%s-%s.%s" % (self._tag, digest, kind)

    def _temporary_files(self) -> dict[bytes, bytes]:
        prefix = b".cleveragents-%s-" % self._tag
        return {
            name: os.path.join(self._root + folder, name)
            for folder in self._existing_folders()
            for name in os.listdir(self._root + folder)
            if name.startswith(prefix)
        }

    def _existing_folders(self) -> list[bytes]:
        return [b"", *FileTree(self._root).folders(self._change)]


def _stamp(path: bytes) -> str:
    """What a file keeps through a rename, and loses when anyone saves it."""
    found = files.status(path)
    return f"{found.st_ino}:{found.st_mtime_ns}:{found.st_size}" if found else "absent"


def _look_changed(draft: bytes, old: os.stat_result | None) -> None:
    """Python's bytecode, and other caches, take a file of the same size and second for the same."""
    if old and (new := os.lstat(draft)).st_size == old.st_size:
        next_second = (old.st_mtime_ns // SECOND_NS + 1) * SECOND_NS
        if 0 < next_second - new.st_mtime_ns < MOST_SECONDS_AHEAD * SECOND_NS:
            os.utime(draft, ns=(next_second, next_second), follow_symlinks=False)


@contextmanager
def _naming(file: FileChange) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot write {path_text(file.path)}: {error.strerror}."
        raise StorageError(message, hint=DISK_HINT) from error
