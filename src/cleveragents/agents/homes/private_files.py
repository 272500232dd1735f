"""Files in a folder that an agent can write, even as we use them. No link in it is followed."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from cleveragents.workspace import files

LARGEST_BYTES = 1 << 20
FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def read(root: Path, name: str) -> bytes | None:
    """The start of a plain file, or None if anything else is there."""
    with suppress(OSError), _parent(root, name) as folder:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(PurePath(name).name, flags, dir_fd=folder)
        try:
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                return os.read(descriptor, LARGEST_BYTES)
        finally:
            os.close(descriptor)
    return None


def write(root: Path, name: str, content: bytes) -> None:
    """Replace a file in one step. Only its owner can read it."""
    with _parent(root, name, create=True) as folder:
        draft = f".draft-{os.urandom(6).hex()}"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
            os.rename(draft, PurePath(name).name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(draft, dir_fd=folder)
            raise


def link(root: Path, name: str, target: Path) -> None:
    """Make a link, unless the name is taken."""
    with _parent(root, name, create=True) as folder, suppress(FileExistsError):
        os.symlink(target, PurePath(name).name, dir_fd=folder)


def prune(folder: Path, kept: Sequence[PurePath]) -> None:
    """Delete all but the `kept` files and folders. No agent may be running."""
    folder.chmod(0o700)
    for path in folder.iterdir():
        below = [each.relative_to(path.name) for each in kept if each.parts[0] == path.name]
        if path.is_symlink() or not below:
            files.remove(path)
        elif PurePath() in below:
            continue
        elif path.is_dir():
            prune(path, below)
        else:
            path.unlink()


@contextmanager
def _parent(root: Path, name: str, *, create: bool = False) -> Iterator[int]:
    folder = os.open(root, FOLDER)
    try:
        for part in PurePath(name).parent.parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, 0o700, dir_fd=folder)
            outer, folder = folder, os.open(part, FOLDER, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)
