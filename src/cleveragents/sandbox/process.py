"""The one process runner: no terminal, a deadline, capped output, and no process left behind."""

import os
import re
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cleveragents.domain.secrets import redact

HEAD_CHARS, TAIL_CHARS = 16_000, 48_000
POLL_SECONDS = 0.05
COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")  # It is taken out first, since it may split a secret.
BASH = (shutil.which("bash") or "/bin/bash", "-c")
# For the project's own commands, in which any line or any part of a pipeline may be what fails.
STRICT_BASH = (BASH[0], "-eo", "pipefail", "-c")
BROKEN_PIPE = (
    "exited with 141, which is SIGPIPE: a reader such as `head` or `grep -q` left a pipeline "
    "early. Use one that reads to the end, such as `grep WORD >/dev/null`"
)

# A process that leaves its group still carries our mark in its environment, which Linux shows.
KILL_MARKED = 'kill -9 $(grep -lsF "CLEVERAGENTS_TREE=$1" /proc/[0-9]*/environ | cut -d/ -f3)'
# The watchdog blocks on a pipe that only we can write. However we die, the pipe closes and it
# ends the whole tree. Short of memory, Linux is to end the command before anything of the person's.
WATCHDOG = (
    f'( (read -r _ <"/dev/fd/$0"; [ -z "$1" ] || {KILL_MARKED}; kill -9 0) >/dev/null 2>&1 & ); '
    "{ echo 500 > /proc/self/oom_score_adj; } 2>/dev/null; "
    '[ -z "$1" ] || export CLEVERAGENTS_TREE="$1"; shift; exec "$@"'
)


class Launch(NamedTuple):
    """A program to start. The values in `secrets` never appear in its recorded output.

    With `hunt_strays`, children that detach themselves from it are ended too.
    """

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    secrets: tuple[str, ...] = ()
    hunt_strays: bool = False
    pass_fds: Sequence[int] = ()


class Outcome(NamedTuple):
    """How a command ended. `exit_code` is None if we ended it.

    `exceeded` names the limit at which we did, and `advice` what the sandbox kept from it.
    """

    exit_code: int | None
    output: str
    timed_out: bool = False
    exceeded: str | None = None
    advice: str | None = None

    @property
    def needs_explaining(self) -> bool:
        """Whether it ended in a way that its output is unlikely to show."""
        return self.timed_out or bool(self.exceeded) or self.exit_code == 128 + signal.SIGPIPE

    @property
    def ending(self) -> str:
        if self.exceeded:
            return f"was ended because it {self.exceeded}"
        if self.exit_code is None:
            return "ran out of time" if self.timed_out else "was stopped"
        is_broken_pipe = self.exit_code == 128 + signal.SIGPIPE
        return BROKEN_PIPE if is_broken_pipe else f"exited with {self.exit_code}"


@contextmanager
def started(
    launch: Launch, *, stdin: int = subprocess.DEVNULL, stderr: int = subprocess.STDOUT
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program whose whole tree ends with this block, or with this process."""
    mark = os.urandom(16).hex() if launch.hunt_strays else ""
    lifeline, held = os.pipe()
    try:
        with subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG, str(lifeline), mark, *launch.argv],
            cwd=launch.cwd,
            env=launch.env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            pass_fds=[lifeline, *launch.pass_fds],
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                end(process)
                if mark:
                    subprocess.run(["/bin/sh", "-c", KILL_MARKED, "sh", mark], capture_output=True)
    finally:
        os.close(lifeline)
        os.close(held)


def run(
    launch: Launch,
    *,
    timeout_seconds: float,
    on_output: Callable[[str], None] = lambda text: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Run a program to its end, passing its output on in whole lines as it comes."""
    with started(launch) as process:
        return follow(process, launch.secrets, timeout_seconds, on_output, should_stop)


def follow(
    process: subprocess.Popen[bytes],
    secrets: Sequence[str],
    timeout_seconds: float,
    on_output: Callable[[str], None],
    should_stop: Callable[[], bool],
) -> Outcome:
    """Read a started program's output until it ends, or must be ended."""
    assert process.stdout
    deadline, output = time.monotonic() + timeout_seconds, Output(secrets, on_output)
    pipe, is_open = process.stdout.fileno(), True
    while (exit_code := process.poll()) is None:
        if time.monotonic() >= deadline or should_stop():
            break
        if not is_open:
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
        elif _readable(pipe):
            is_open = output.read(pipe)
    timed_out = exit_code is None and time.monotonic() >= deadline
    end(process)
    # A child that left the group may hold the pipe open, so the drain is bounded.
    drained_by = time.monotonic() + 1
    while is_open and _readable(pipe) and time.monotonic() < drained_by:
        is_open = output.read(pipe)
    return Outcome(exit_code, output.close(), timed_out)


def _readable(pipe: int) -> bool:
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    return bool(poller.poll(POLL_SECONDS * 1000))


def end(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


class Output:
    """Keeps the start and the end of a stream, where its cause and its verdict usually are."""

    def __init__(self, secrets: Sequence[str], on_output: Callable[[str], None]) -> None:
        self._secrets, self._on_output = secrets, on_output
        self._unfinished = b""
        self._head = self._tail = ""
        self._length = 0

    def read(self, pipe: int) -> bool:
        """False once the pipe has closed."""
        self.add(chunk := os.read(pipe, 1 << 16))
        return bool(chunk)

    def add(self, chunk: bytes) -> None:
        pending = self._unfinished + chunk
        end = max(pending.rfind(b"\n"), pending.rfind(b"\r")) + 1
        if len(pending) - end > TAIL_CHARS:
            end = len(pending)
        self._keep(pending[:end])
        self._unfinished = pending[end:]

    def close(self) -> str:
        self._keep(self._unfinished)
        dropped = self._length - len(self._head) - len(self._tail)
        gap = f"\n[{dropped:,} characters left out]\n" if dropped else ""
        return self._head + gap + self._tail

    def _keep(self, lines: bytes) -> None:
        if text := redact(COLOUR.sub("", lines.decode(errors="replace")), self._secrets):
            room = HEAD_CHARS - len(self._head)
            self._head += text[:room]
            self._tail = (self._tail + text[room:])[-TAIL_CHARS:]
            self._length += len(text)
            self._on_output(text)
