"""Sharing one of `bulk`'s loops between processes, when it is long enough to repay them."""

import marshal
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from cleveragents.domain.errors import StorageError
from cleveragents.workspace import bulk

T = TypeVar("T")

MOST_PROCESSES = 8
SMALLEST_SHARE = 10_000


def spread(loop: Callable[..., list[T]], paths: list[bytes], *arguments: bytes | str) -> list[T]:
    """What `loop(paths, *arguments)` returns."""
    count = min(os.cpu_count() or 1, MOST_PROCESSES, len(paths) // SMALLEST_SHARE)
    if count < 2:
        return loop(paths, *arguments)
    size = -(-len(paths) // count)
    shares = [paths[start : start + size] for start in range(0, len(paths), size)]
    with ThreadPoolExecutor(count) as pool:
        done = pool.map(lambda share: _in_a_process(loop.__name__, (share, *arguments)), shares)
        return [result for results in done for result in results]


def _in_a_process(name: str, arguments: tuple[Any, ...]) -> Any:
    script = [sys.executable, "-I", "-S", bulk.__file__]
    done = subprocess.run(script, input=marshal.dumps((name, arguments)), capture_output=True)
    if done.returncode != 0:
        raise StorageError(f"A process that was reading files exited with {done.returncode}.")
    if isinstance(outcome := marshal.loads(done.stdout), tuple):
        raise OSError(*outcome)
    return outcome
