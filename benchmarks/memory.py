"""The peak memory of a tree of processes, on Linux."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import Sample

INTERVAL_SECONDS = 0.015


@contextmanager
def watched() -> Iterator[Sample]:
    """The most that the processes started in the block held at once. Watching slows them.

    It sums their proportional sets, so a page that several of them share counts once.
    """
    sample, ended, earlier = {"peak MiB": 0.0}, threading.Event(), set(_descendants())

    def watch() -> None:
        while not ended.wait(INTERVAL_SECONDS):
            held = sum(map(_kibibytes, set(_descendants()) - earlier)) / 1024
            sample["peak MiB"] = max(sample["peak MiB"], held)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield sample
    finally:
        ended.set()
        watcher.join()


def _descendants() -> list[int]:
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        parent = _read(pid, "stat").rpartition(b")")[2].split()[1:2]
        children[int(parent[0]) if parent else None].append(int(pid))
    found = children[os.getpid()]
    for pid in found:
        found.extend(children[pid])
    return found


def _kibibytes(pid: int) -> int:
    held = re.search(rb"^Pss: +(\d+)", _read(pid, "smaps_rollup"), re.MULTILINE)
    return int(held[1]) if held else 0


def _read(pid: int | str, name: str) -> bytes:
    """Nothing, once the process has ended."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_bytes()
    return b""
