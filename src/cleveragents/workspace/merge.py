"""Three-way merging of a change with the files as they are now. Nothing here writes to them."""

import os
import stat
import tempfile
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from cleveragents.domain.change import Change, FileChange, Version, parents, path_text
from cleveragents.domain.errors import Conflict, ConflictError, listed
from cleveragents.workspace import files
from cleveragents.workspace.git import NO_CONFIG, Git


class ClashError(Exception):
    """Both sides changed one path, in ways that cannot be combined. The message says how."""


def merge_into(root: bytes, change: Change) -> Change:
    """What to write under `root`: each path as it is now, and as it should become."""
    tree = FileTree(root)
    deleted = {file.path for file in change if file.after is None}
    folded = {_folded(path): path for path in deleted}
    merged, clashes = [], []
    for file in change:
        try:
            now = tree.read(file.path)
            twin = folded.get(_folded(file.path)) if now and not file.before else None
            if twin and tree.is_same_file(file.path, twin):
                raise ClashError(f"on this disk, another name for {path_text(twin)}")
            result = merge(file.before, now, file.after)
            if result and not now and (obstacle := tree.obstacle(file.path, deleted)):
                raise ClashError(f"{path_text(obstacle)} is in the way")
        except ClashError as clash:
            clashes.append(Conflict(path_text(file.path), str(clash)))
        else:
            if result != now:
                merged.append(FileChange(file.path, now, result))
    if clashes:
        raise conflict(clashes)
    return merged


def conflict(
    clashes: list[Conflict], where: str = "your files", hint: str | None = None
) -> ConflictError:
    named = listed((f"{path} ({reason})" for path, reason in clashes), most=20)
    return ConflictError(f"The change conflicts with {where}: {named}.", clashes, hint=hint)


def merge(base: Version | None, ours: Version | None, theirs: Version | None) -> Version | None:
    """`ours` with the change from `base` to `theirs`."""
    if ours in (base, theirs):
        return theirs
    if ours is None:
        raise ClashError("deleted or moved since")
    if base is None:
        if not _alike(ours, theirs):
            raise ClashError("a different file is already there")
        return ours
    if theirs is None:
        if not _alike(ours, Version(base.mode, _with_line_ends_of(ours.content, base.content))):
            raise ClashError("to be deleted, but changed since")
        return None
    if base.is_link or ours.is_link or theirs.is_link:
        raise ClashError("a link that both sides changed")
    flipped = base.mode ^ theirs.mode
    mode = ours.mode & ~flipped | theirs.mode & flipped
    return Version(mode, _merge_content(base.content, ours.content, theirs.content))


def _alike(one: Version, other: Version | None) -> bool:
    """Checking a file out again keeps this much of it."""
    return other is not None and (one.git_mode, one.content) == (other.git_mode, other.content)


def _line_end(content: bytes) -> bytes | None:
    """How every line ends, if this is text and they all end in the same way."""
    lines, windows_lines = content.count(b"\n"), content.count(b"\r\n")
    if not lines or windows_lines not in (0, lines) or b"\0" in content:
        return None
    return b"\r\n" if windows_lines else b"\n"


def _with_line_ends_of(model: bytes, text: bytes) -> bytes:
    """Git converts line ends when it checks a file out again, and a change follows them."""
    end = _line_end(model)
    return text.replace(b"\r\n", b"\n").replace(b"\n", end) if end else text


def _merge_content(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    if any(b"\0" in content for content in (base, ours, theirs)):
        raise ClashError("a binary file that both sides changed")
    with tempfile.TemporaryDirectory() as name:
        sides = {"ours": ours, "base": base, "theirs": theirs}
        for side, content in sides.items():
            Path(name, side).write_bytes(content)
        git = Git(Path(name), NO_CONFIG | {"GIT_DIR": os.devnull})
        merged = git.attempt("merge-file", "--stdout", *sides)
    if merged.returncode == 0:
        return merged.stdout
    new_base, new_theirs = (_with_line_ends_of(ours, side) for side in (base, theirs))
    if new_base == base:
        raise ClashError("changed on the same lines")
    keeps_line_ends = _line_end(base) and _line_end(base) == _line_end(theirs)
    if not keeps_line_ends and (new_theirs != theirs or new_base == new_theirs):
        raise ClashError("line ends that both sides changed")
    return _merge_content(new_base, ours, new_theirs)


def _folded(path: bytes) -> str:
    """The name as a disk that ignores letter case sees it."""
    return unicodedata.normalize("NFD", os.fsdecode(path)).casefold()


class FileTree:
    """The files under a root, where a path that leads through a link or a file does not exist."""

    def __init__(self, root: bytes) -> None:
        self._root = root + b"/"
        self._modes: dict[bytes, int] = {}

    def read(self, path: bytes) -> Version | None:
        return files.read(self._root + path) if self.is_reachable(path) else None

    def is_folder(self, path: bytes) -> bool:
        return self.is_reachable(path + b"/")

    def is_same_file(self, one: bytes, other: bytes) -> bool:
        found = files.status(self._root + other)
        return found is not None and os.path.samestat(os.lstat(self._root + one), found)

    def obstacle(self, path: bytes, deleted: set[bytes]) -> bytes | None:
        """What would keep a new file from being made at `path`, once `deleted` are gone."""
        for folder in parents(path):
            if not stat.S_ISDIR(mode := self._mode(folder)):
                return folder if mode and folder not in deleted else None
        if not stat.S_ISDIR(mode := self._mode(path)):
            return path if mode else None
        return next((inside for inside in self._files_under(path) if inside not in deleted), None)

    def folders(self, change: Change) -> dict[bytes, int]:
        """The permissions of each existing folder on the way to the change's paths."""
        above = {folder for file in change for folder in parents(file.path)}
        return {
            folder: stat.S_IMODE(self._mode(folder))
            for folder in sorted(above)
            if self.is_folder(folder)
        }

    def is_reachable(self, path: bytes) -> bool:
        return all(stat.S_ISDIR(self._mode(folder)) for folder in parents(path))

    def _files_under(self, folder: bytes) -> Iterator[bytes]:
        folders = [folder]
        for each in folders:
            for path in (each + b"/" + name for name in os.listdir(self._root + each)):
                if stat.S_ISDIR(self._mode(path)):
                    folders.append(path)
                else:
                    yield path

    def _mode(self, path: bytes) -> int:
        if path not in self._modes:
            found = files.status(self._root + path)
            self._modes[path] = found.st_mode if found else 0
        return self._modes[path]
