"""Who owns a plan, and whether they are still alive.

An owner is a lock on one byte of a file. The system drops the lock when its process dies, however
that happens, so there is no heartbeat to miss and no process id to mistake for another.
Its name ends in that of its `process`, by whose heartbeat other machines judge it.
"""

import fcntl
import os
from functools import cache
from pathlib import Path

from cleveragents.domain.project import Project

# These locks belong to the process, which cannot see its own by trying them.
_held: set[tuple[int, str]] = set()


class Owners:
    def __init__(self, folder: Path, *, is_only_machine: bool) -> None:
        self._is_only_machine = is_only_machine
        self.machine = _machine_id(folder)
        self.process = os.urandom(6).hex()
        self._file = _lock_file(folder, self.machine)

    def acquire(self) -> str:
        """A new owner, alive until it is released or this process ends."""
        owner = f"{self.machine}:{os.urandom(7).hex()}:{self.process}"
        fcntl.lockf(self._file, fcntl.LOCK_EX, 1, _byte(owner))
        _held.add((os.getpid(), owner))
        return owner

    def release(self, owner: str) -> None:
        if self.is_mine(owner):
            fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _byte(owner))
            _held.discard((os.getpid(), owner))

    def can_run(self, project: Project) -> bool:
        """Whether this machine can get at the project's files."""
        return project.machine in (None, self.machine)

    def is_mine(self, owner: str | None) -> bool:
        return (os.getpid(), owner) in _held

    def is_dead(self, owner: str) -> bool:
        """Whether the owner is known to be gone. Heartbeats judge one on another machine."""
        if self.is_mine(owner):
            return False
        if not owner.startswith(f"{self.machine}:"):
            return self._is_only_machine  # If so, it is an owner from before a restore.
        try:
            fcntl.lockf(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, _byte(owner))
        except (BlockingIOError, PermissionError):
            return False
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _byte(owner))
        return True


def _byte(owner: str) -> int:
    return int(owner.split(":")[1], 16)


@cache
def _lock_file(folder: Path, machine: str) -> int:
    """Opened once and never closed: closing any descriptor of a file drops all its locks."""
    return os.open(folder / f"owners-{machine}.lock", os.O_RDWR | os.O_CREAT, 0o600)


def _machine_id(folder: Path) -> str:
    """A name for this state folder that outlasts a change of host name."""
    path = folder / "machine-id"
    if not path.exists():
        draft = folder / f"machine-id.{os.urandom(6).hex()}"
        try:
            with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                print(draft.suffix[1:], file=file, flush=True)
                os.fsync(file)
            path.hardlink_to(draft)
        except FileExistsError:
            pass  # Another first start chose the name.
        finally:
            draft.unlink(missing_ok=True)
    return path.read_text().strip()
