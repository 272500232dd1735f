"""A change: for each path, the mode and bytes before and after. Paths are bytes, as on disk."""

import hashlib
import stat
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

LINK_MODE = stat.S_IFLNK | 0o777


class Version(Struct, frozen=True):
    """A file's `st_mode` and content. A link's content is its target."""

    mode: int
    content: bytes

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def git_mode(self) -> bytes:
        if self.is_link:
            return b"120000"
        return b"100755" if self.mode & stat.S_IXUSR else b"100644"


class FileChange(Struct, frozen=True):
    """One path's two versions. None means that the file is absent."""

    path: bytes
    before: Version | None
    after: Version | None

    def swapped(self) -> "FileChange":
        return FileChange(self.path, self.after, self.before)


Change = Sequence[FileChange]


class FileSummary(Struct, frozen=True, omit_defaults=True):
    """What a reviewer needs to know about one path before opening its diff."""

    path: str
    status: Literal["added", "modified", "deleted"]
    added: int = 0
    removed: int = 0
    hunks: int = 0
    binary: bool = False
    mode: str | None = None


class Hunk(Struct, frozen=True):
    """A run of changed lines with its context. Starts count lines from 0."""

    before_start: int
    before_count: int
    after_start: int
    after_count: int
    text: bytes


def path_text(path: bytes) -> str:
    """A path for people and JSON, with bytes that are not UTF-8 written as escapes."""
    return path.decode(errors="backslashreplace")


def parents(path: bytes) -> Iterator[bytes]:
    """The folders above a relative path, outermost first."""
    end = path.find(b"/")
    while end != -1:
        yield path[:end]
        end = path.find(b"/", end + 1)


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it. "." holds every path."""
    return folder in (".", path) or path.startswith(folder.rstrip("/") + "/")


def digest_of(change: Change) -> str:
    """A digest of every path, mode and byte of the change."""
    digest = hashlib.sha256()
    for file in change:
        digest.update(file.path + b"\0")
        for side in (file.before, file.after):
            digest.update(b"%o %d\0" % (side.mode, len(side.content)) if side else b"-\0")
            digest.update(side.content if side else b"")
    return digest.hexdigest()


def with_hunks(file: FileChange, hunks: Iterable[Hunk]) -> FileChange:
    """The part of a text file's change that these hunks, in order, make."""
    assert file.before, "only a modified file has hunks to choose from"
    assert file.after
    old, new = _lines(file.before.content), _lines(file.after.content)
    merged: list[bytes] = []
    done = 0
    for hunk in hunks:
        merged += old[done : hunk.before_start]
        merged += new[hunk.after_start : hunk.after_start + hunk.after_count]
        done = hunk.before_start + hunk.before_count
    return FileChange(
        file.path, file.before, Version(file.after.mode, b"".join(merged + old[done:]))
    )


def _lines(content: bytes) -> list[bytes]:
    # Git ends a line at LF alone; `splitlines` would also end one at CR.
    *whole, last = content.split(b"\n")
    return [line + b"\n" for line in whole] + [last]
