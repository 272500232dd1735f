"""The one way in which we run git: a clean environment, bytes in and out, exit codes checked."""

import os
import subprocess
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

from cleveragents.domain.errors import GitError

# Git variables that say who the person is and how they connect. The rest redirect git, and go.
KEPT = (
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
    *("GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_SSL_CAINFO"),
)
NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}

Argument = str | bytes | Path


def environment() -> dict[str, str]:
    """The person's environment, less whatever would send git to another repository."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name in KEPT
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
            said = done.stderr.decode(errors="replace").strip()[-2000:]
            verb = next(
                str(word) for word in arguments if str(word)[0] != "-" and "=" not in str(word)
            )
            raise GitError(f"`git {verb}` failed in {self.folder}: {said}")
        return done.stdout

    def attempt(
        self, *arguments: Argument, stdin: bytes = b""
    ) -> subprocess.CompletedProcess[bytes]:
        quiet = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        try:
            return subprocess.run(
                ["git", "-C", self.folder, *arguments],
                input=stdin,
                capture_output=True,
                env=environment() | quiet | self._extra,
            )
        except FileNotFoundError as error:
            raise GitError("git is not installed.", hint="Install git 2.39 or later.") from error

    def line(self, *arguments: Argument, stdin: bytes = b"", ok: Container[int] = (0,)) -> str:
        return os.fsdecode(self(*arguments, stdin=stdin, ok=ok)).removesuffix("\n")

    def records(
        self, *arguments: Argument, stdin: bytes = b"", ok: Container[int] = (0,)
    ) -> list[bytes]:
        """The NUL-terminated records that a `-z` command printed."""
        return self(*arguments, stdin=stdin, ok=ok).split(b"\0")[:-1]


def joined(records: Iterable[bytes]) -> bytes:
    """Input for a `-z` command."""
    return b"".join(record + b"\0" for record in records)
