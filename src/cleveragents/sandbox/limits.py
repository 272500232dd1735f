"""Ending a command that takes too many processes, too much memory or too much disk."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cleveragents.domain.agent import Limits
from cleveragents.sandbox.paths import entries

if TYPE_CHECKING:
    from psutil import Process

LOOK_EVERY_SECONDS = 0.25
MEGABYTE = 1 << 20
SHARE_OF_MEMORY, SHARE_OF_FREE_DISK = 0.75, 0.9
THREADS_A_PROCESS = 8  # For the kernel's own limit, which stops what is too quick for us to see.


class Meter:
    """Looks at one command's processes, and at what it has written under `folders`."""

    def __init__(self, limits: Limits, folders: Sequence[Path], *, has_own_root: bool) -> None:
        self._limits, self._folders, self._has_own_root = limits, folders, has_own_root
        self._began_ns = time.time_ns()
        self._free_when_weighed = shutil.disk_usage(folders[0]).free
        room_mb = int(self._free_when_weighed * SHARE_OF_FREE_DISK / MEGABYTE)
        self._most_disk_mb = min(limits.max_scratch_mb, max(room_mb, 1))
        self._written = 0
        self.exceeded: str | None = None

    @contextmanager
    def watching(self, pid: int, end: Callable[[], None]) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            while not (done.wait(LOOK_EVERY_SECONDS) or self.exceeded):
                if exceeded := self._too_much_running(pid) or self._too_much_written():
                    self.exceeded = exceeded
                    end()

        (thread := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _too_much_running(self, pid: int) -> str | None:
        import psutil

        try:
            running = [top := psutil.Process(pid), *top.children(recursive=True)]
        except psutil.Error:
            return None
        if len(running) > (most := self._limits.max_processes):
            return f"had over {most:,} processes (`limits.max_processes`)"
        usual_mb = int(psutil.virtual_memory().total * SHARE_OF_MEMORY / MEGABYTE)
        most_mb = self._limits.max_memory_mb or usual_mb
        room = most_mb * MEGABYTE - self._held_in_memory(running[-1].pid)
        # The quick measure counts shared memory once for each process that has it.
        if _memory(running, exactly=False) > room and _memory(running, exactly=True) > room:
            return f"used over {most_mb:,} MB of memory (`limits.max_memory_mb`)"
        return None

    def _held_in_memory(self, pid: int) -> int:
        """A root of the command's own, with its home and `/dev/shm`, is in memory."""
        with suppress(OSError):
            root = f"/proc/{pid}/root"
            if self._has_own_root and not os.path.samefile(root, "/"):
                return sum(shutil.disk_usage(root + name).used for name in ("/", "/dev"))
        return 0

    def _too_much_written(self) -> str | None:
        """Files are weighed only once the disk has lost enough space for it to matter."""
        free, most = shutil.disk_usage(self._folders[0]).free, self._most_disk_mb * MEGABYTE
        if self._written + self._free_when_weighed - free > most:
            self._free_when_weighed, self._written = free, self._weigh()
        if self._written > most:
            return f"wrote over {self._most_disk_mb:,} MB (`limits.max_scratch_mb`, or a full disk)"
        return None

    def _weigh(self) -> int:
        total, ahead = 0, list(map(str, self._folders))
        while ahead:
            for entry in entries(ahead.pop()):
                with suppress(OSError):
                    found = entry.stat(follow_symlinks=False)
                    total += found.st_blocks * 512 if found.st_ctime_ns >= self._began_ns else 0
                    ahead += [entry.path] if entry.is_dir(follow_symlinks=False) else []
        return total


def _memory(running: "list[Process]", *, exactly: bool) -> int:
    import psutil

    total = 0
    for each in running:
        with suppress(psutil.Error):
            used = each.memory_full_info() if exactly else each.memory_info()
            total += getattr(used, "pss", used.rss)
    return total
