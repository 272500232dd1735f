"""The one way in which we run git: a clean environment, bytes in and out, exit codes checked."""

import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cleveragents.domain.errors import GitError, Terminated

# Git variables that say who the person is and how they connect. The rest redirect git, and go.
KEPT = (
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
    *("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE", "GIT_CONFIG_COUNT"),
    *("GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_SSL_CAINFO"),
)
KEPT_PREFIXES = ("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_")
NO_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_ATTR_NOSYSTEM": "1",
}
QUIET = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
SAID_BYTES = 2000
KEPT_OUTPUT_BYTES = 64_000
CLEAN_UP_SECONDS = 30
# The shell's input is the lock. Git gets another, so no background job of a hook inherits the lock.
HOLD_LOCK = '(exec git "$@" <"$0"); exit $?'

Argument = str | bytes | Path


def environment() -> dict[str, str]:
    """The person's environment, less whatever would send git to another repository."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name in KEPT or name.startswith(KEPT_PREFIXES)
    }


class Git:
    """Git in one folder."""

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self._extra = dict(env or {})

    def using(self, **env: str) -> "Git":
        return Git(self.folder, self._extra | env)

    def __call__(
        self, *arguments: Argument, stdin: bytes = b"", ok: Container[int] = (0,)
    ) -> bytes:
        """What the command printed. An exit code outside `ok` raises `GitError`."""
        done = self.attempt(*arguments, stdin=stdin)
        if done.returncode not in ok:
            raise self.failure(arguments, _text(done.stderr[-SAID_BYTES:]))
        return done.stdout

    def attempt(
        self, *arguments: Argument, stdin: bytes = b"", timeout_seconds: float | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(
                ["git", "-C", self.folder, *arguments],
                input=stdin,
                capture_output=True,
                env=environment() | QUIET | self._extra,
                timeout=timeout_seconds,
            )
        except subprocess.TimeoutExpired:
            raise self.failure(arguments, f"no answer in {timeout_seconds} seconds.") from None
        except FileNotFoundError as error:
            raise GitError("git is not installed.", hint="Install git 2.39 or later.") from error

    def run_to_its_end(
        self, *arguments: Argument, stdin: bytes, holding: int, on_output: Callable[[str], None]
    ) -> tuple[int, str]:
        """The exit code and last words of a command that no signal of ours cuts short.

        A hook may have set the person's edits aside, and must get to put them back. So the command
        has a session of its own, prints to no pipe of ours, and is `holding` a lock until it ends.
        """
        with tempfile.NamedTemporaryFile() as given, tempfile.TemporaryFile() as said:
            given.write(stdin)
            given.flush()
            ours, theirs = socket.socketpair()
            with ours:
                with theirs:
                    process = subprocess.Popen(
                        ["/bin/sh", "-c", HOLD_LOCK, given.name, "-C", self.folder, *arguments],
                        stdin=holding,
                        stdout=said,
                        stderr=said,
                        env=environment() | QUIET | self._extra,
                        pass_fds=[theirs.fileno()],
                        start_new_session=True,
                    )
                try:
                    _wait_through_signals(process, ours)
                finally:
                    said.seek(max(0, said.tell() - KEPT_OUTPUT_BYTES))
                    output = said.read(KEPT_OUTPUT_BYTES)
                    on_output(output.decode(errors="replace"))
            return process.returncode, _text(output[-SAID_BYTES:])

    def failure(self, arguments: Iterable[Argument], said: str) -> GitError:
        verb = next(word for word in map(str, arguments) if word[0] != "-" and "=" not in word)
        return GitError(f"`git {verb}` failed in {self.folder}: {said}")

    def line(self, *arguments: Argument, stdin: bytes = b"", ok: Container[int] = (0,)) -> str:
        return os.fsdecode(self(*arguments, stdin=stdin, ok=ok)).removesuffix("\n")

    def records(
        self, *arguments: Argument, stdin: bytes = b"", ok: Container[int] = (0,)
    ) -> list[bytes]:
        """The NUL-terminated records that a `-z` command printed."""
        return self(*arguments, stdin=stdin, ok=ok).split(b"\0")[:-1]


def _wait_through_signals(process: subprocess.Popen[bytes], children: socket.socket) -> None:
    """Wait for the process, and only then raise an interruption that came meanwhile.

    Ctrl-C is passed on, as is any second signal. Git then dies at once while its hook cleans up, so
    this also waits for the last process that has the other end of `children`.
    """
    interruptions: list[KeyboardInterrupt] = []
    while process.returncode is None:
        try:
            process.wait()
        except KeyboardInterrupt as interruption:
            if interruptions or not isinstance(interruption, Terminated):
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGINT)
            interruptions.append(interruption)
    if interruptions:
        if process.returncode != 0:
            children.settimeout(CLEAN_UP_SECONDS)
            with suppress(TimeoutError):
                children.recv(1)
        raise interruptions[0]


def _text(said: bytes) -> str:
    return said.decode(errors="replace").strip()


def ignored(git: Git, paths: Iterable[bytes]) -> set[bytes]:
    """Those of the paths that git's rules ignore, tracked or not."""
    # The prefix keeps a name such as ":(top)" from being read as pathspec magic.
    if not (asked := joined(b"./" + path for path in paths)):
        return set()
    found = git.records("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, ok=(0, 1))
    return {path[2:] for path in found}


def joined(records: Iterable[bytes]) -> bytes:
    """Input for a `-z` command."""
    return b"".join(record + b"\0" for record in records)
