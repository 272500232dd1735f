"""The workspace as a model's file tools see it: no more than its commands see."""

import os
import stat
from contextlib import suppress
from pathlib import Path, PurePosixPath

from cleveragents.sandbox.sandbox import Sandbox

LARGEST_FILE_MB = 10
MOST_LINKS = 40
ROOT = PurePosixPath()


class ToolError(Exception):
    """A tool call that cannot be carried out. The model reads the reason and goes on."""


class Files:
    """Reads and writes by paths from the repository's root, as `resolve` returns them."""

    def __init__(self, sandbox: Sandbox, private_paths: frozenset[str]) -> None:
        self.root, self._layout = sandbox.root, sandbox.layout
        self._roots = (sandbox.root, sandbox.layout.checkout)
        self._private = {path.casefold().rstrip("/") for path in private_paths}
        self._dependencies = [PurePosixPath(name) for name in sandbox.layout.sources]

    def resolve(self, given: str) -> PurePosixPath:
        """Where a path leads. Links are followed as in the sandbox, and never out of it."""
        if "\0" in given:
            raise ToolError("A path cannot hold a NUL.")
        path, links = ROOT, 0
        ahead = list(self._from_root(PurePosixPath(given), given).parts)
        while ahead:
            if (name := ahead.pop(0)) == "..":
                if path == ROOT:
                    raise _outside(given)
                path = path.parent
            elif path / name in self._dependencies or not self.real(path / name).is_symlink():
                path /= name
            elif (links := links + 1) > MOST_LINKS:
                raise ToolError(f"{given} is a loop of links.")
            else:
                target = PurePosixPath(os.readlink(self.real(path / name)))
                ahead[:0] = self._from_root(target, given).parts
                path = ROOT if target.is_absolute() else path
        if self.is_hidden(path):
            raise ToolError(f"{given} is private.")
        return path

    def is_hidden(self, path: PurePosixPath) -> bool:
        # Letter case is ignored because some file systems ignore it.
        folded = PurePosixPath(str(path).casefold())
        return ".git" in folded.parts or any(
            str(part) in self._private for part in (folded, *folded.parents)
        )

    def dependency_of(self, path: PurePosixPath) -> PurePosixPath | None:
        return next((name for name in self._dependencies if path.is_relative_to(name)), None)

    def real(self, path: PurePosixPath) -> Path:
        if not (folder := self.dependency_of(path)):
            return self._layout.tree / path
        places = [each / path.relative_to(folder) for each in self._layout.sources[str(folder)]]
        return next(filter(os.path.lexists, reversed(places)), places[0])

    def read(self, path: PurePosixPath) -> bytes:
        if b"\0" in (content := self.read_bytes(path)):
            raise ToolError(f"{path} is binary. Use a command.")
        return content

    def read_bytes(self, path: PurePosixPath) -> bytes:
        with open(self._open(path, os.O_RDONLY), "rb") as file:
            content = file.read(LARGEST_FILE_MB * 2**20 + 1)
        if len(content) > LARGEST_FILE_MB * 2**20:
            raise ToolError(f"{path} is over {LARGEST_FILE_MB} MB. Use a command.")
        return content

    def write(self, path: PurePosixPath, content: bytes) -> None:
        """Write in place, so that the file keeps its mode."""
        with open(self._open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb") as file:
            file.write(content)

    def _open(self, path: PurePosixPath, flags: int) -> int:
        """It follows no link, since a command in the background may have just made one."""
        inside = path.relative_to(self.dependency_of(path) or ROOT).parts
        top = self.real(path).parents[len(inside) - 1] if inside else self.real(path)
        here = os.open(top, os.O_RDONLY)
        for depth, name in enumerate(inside, start=1):
            try:
                if depth < len(inside) and flags & os.O_CREAT:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=here)
                how = flags if depth == len(inside) else os.O_RDONLY | os.O_DIRECTORY
                below = os.open(name, how | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=here)
            finally:
                os.close(here)
            here = below
        if not stat.S_ISREG(os.fstat(here).st_mode):
            os.close(here)
            raise ToolError(f"{path} is not a file.")
        return here

    def _from_root(self, path: PurePosixPath, given: str) -> PurePosixPath:
        if not path.is_absolute():
            return path
        for root in self._roots:
            if path.is_relative_to(root):
                return path.relative_to(root)
        raise _outside(given)


def _outside(given: str) -> ToolError:
    return ToolError(f"{given} is outside the repository.")
