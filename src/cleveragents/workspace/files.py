"""Files as exact modes and bytes. Nothing here follows a link."""

import fcntl
import os
import shutil
import stat
import subprocess
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from cleveragents.domain.change import LINK_MODE, Change, Version
from cleveragents.workspace import bulk
from cleveragents.workspace.cores import spread

AT_FDCWD, RENAME_EXCHANGE = -100, 2

Versions = Mapping[bytes, Version | None]


def outcome(change: Change) -> Versions:
    return {file.path: file.after for file in change}


def status(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_folder(path: bytes) -> bool:
    found = status(path)
    return found is not None and stat.S_ISDIR(found.st_mode)


def is_file(mode: int) -> bool:
    """Whether git could track it: a regular file or a link."""
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)


def read(path: bytes) -> Version | None:
    """The file or link at `path`. Anything else counts as absent."""
    found = status(path)
    if found is None or not is_file(found.st_mode):
        return None
    if stat.S_ISLNK(found.st_mode):
        return Version(LINK_MODE, os.readlink(path))
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        return Version(found.st_mode, file.read())


def create(path: bytes, version: Version, like: os.stat_result | None = None) -> None:
    """Write a file that does not exist yet, with the owner of the file that it is `like`."""
    if version.is_link:
        os.symlink(version.content, path)
    else:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(version.content)
    if like:
        with suppress(OSError):  # Only root may give a file away.
            os.lchown(path, like.st_uid, like.st_gid)
    if not version.is_link:
        os.chmod(path, stat.S_IMODE(version.mode))


def overwrite(root: bytes, versions: Versions) -> None:
    """Make a private tree hold these versions, whatever is in the way. Not for a checkout."""
    for path, version in versions.items():
        folder = root
        for name in path.split(b"/")[:-1]:
            folder += b"/" + name
            if not is_folder(folder):
                if version is None:
                    break
                remove(folder)
                os.mkdir(folder)
        else:
            target = root + b"/" + path
            if version or not is_folder(target):
                remove(target)
            if version:
                create(target, version)


def remove(path: bytes | Path) -> None:
    """Remove a file, link or folder of a private tree, however deep or read-only it was made."""
    path = os.fsencode(path)
    if (found := status(path)) is None:
        return
    if not stat.S_ISDIR(found.st_mode):
        os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        subprocess.run(
            ["/bin/sh", "-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', path], capture_output=True
        )
        if status(path):
            raise


def scan(
    root: bytes, skip: Container[bytes] = (), *, enter_git: bool = False
) -> tuple[dict[bytes, int | None], list[bytes]]:
    """The signature of each file in a private tree, and its folders, outermost first.

    Folders that their owner was locked out of are opened up again.
    """
    files, folders = [], [b""]
    for folder in folders:
        place = root + b"/" + folder
        if not os.access(place, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(place, 0o755)
        prefix = folder + b"/" if folder else b""
        with os.scandir(place) as entries:
            for entry in entries:
                path = prefix + entry.name
                if path in skip or (not enter_git and entry.name.lower() == b".git"):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                else:
                    files.append(path)
    return dict(zip(files, spread(bulk.signatures, files, root), strict=True)), folders[1:]


def exchange(one: bytes, other: bytes) -> bool:
    """Give each of two files the other's name, in one step. Not every system or disk can."""
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(rename and rename(AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE) == 0)


def sync(path: bytes) -> None:
    """Wait until a file's content, or a folder's entries, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(folder: Path, how: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Hold a lock on a folder itself, which leaves no file behind and ends with the process."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield descriptor
    finally:
        os.close(descriptor)
