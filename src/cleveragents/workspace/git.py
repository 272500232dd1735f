"""The one way in which we run git: a clean environment, bytes in and out, exit codes checked."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from cleveragents.domain.errors import GitError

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
PATIENCE_SECONDS = 10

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

    def aside(
        self, *arguments: Argument, stdin: bytes = b"", holding: int | None = None
    ) -> tuple[int, str]:
        """The exit code and last words of a command that, or whose child, may outlive us.

        It prints to no pipe of ours and is never killed. Given the descriptor of a lock, it runs
        out of reach of our signals too, and is `holding` that lock until it ends.
        """
        with (
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as said,
            _patience() as busy,
        ):
            given.write(stdin)
            given.seek(0)
            code = subprocess.Popen(
                ["git", "-C", self.folder, *arguments],
                stdin=given,
                stdout=said,
                stderr=said,
                env=environment() | QUIET | self._extra,
                pass_fds=(busy,) if holding is None else (busy, holding),
                start_new_session=holding is not None,
            ).wait()
            said.seek(max(0, said.tell() - SAID_BYTES))
            return code, _text(said.read(SAID_BYTES))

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


@contextmanager
def _patience() -> Iterator[int]:
    """A descriptor for children to inherit. After Ctrl-C, wait a while for the last of them to end.

    Git dies at once, while its hook may be putting back the work that it had set aside.
    """
    ours, theirs = socket.socketpair()
    with ours, theirs:
        try:
            yield theirs.fileno()
        except KeyboardInterrupt:
            theirs.close()
            ours.settimeout(PATIENCE_SECONDS)
            with suppress(TimeoutError):
                ours.recv(1)
            raise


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
