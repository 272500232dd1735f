"""The processes below a supervisor, which adopts every orphan among them."""

import _signal  # type: ignore[import-not-found]
import os


def exit_code(status: int) -> int:
    """As a shell reports it."""
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def watch_children() -> int:
    """A descriptor that becomes readable when a child may have ended, as it is at first."""
    readable, writable = os.pipe2(os.O_NONBLOCK)
    _signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    os.write(writable, b".")
    return readable


def reap(watched: int) -> dict[int, int]:
    """The exit code of each child that has ended."""
    os.read(watched, 4096)
    codes = {}
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = exit_code(ended[1])
    except ChildProcessError:
        pass
    return codes


def parent_and_group(pid: int) -> tuple[int, int]:
    """Zeros if there is no such process."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            fields = status.read().rpartition(b")")[2].split()
        return int(fields[1]), int(fields[2])
    except (OSError, IndexError):
        return 0, 0


def is_descendant(pid: int) -> bool:
    while pid > 1:
        if (pid := parent_and_group(pid)[0]) == os.getpid():
            return True
    return False


def descendants() -> list[int]:
    return [
        int(name) for name in os.listdir("/proc") if name.isdigit() and is_descendant(int(name))
    ]


def end_descendants() -> None:
    try:
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for pid in descendants():
                try:
                    os.kill(pid, _signal.SIGKILL)
                except ProcessLookupError:
                    continue
    except ChildProcessError:
        return
