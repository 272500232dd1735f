"""The address of a git remote. It and the name of a branch stay data, and hold no credential."""

import re
from pathlib import Path

from cleveragents.domain.errors import GitError, UsageError
from cleveragents.workspace.git import Git

SCHEMES = ("https", "http", "ssh", "git", "file")
ONLY_KNOWN_TRANSPORTS = {"GIT_ALLOW_PROTOCOL": ":".join(SCHEMES)}
NETWORK_SECONDS = 900
MOST_CHARS = 1000

_HOST = r"(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])"
_USER = r"(\w[\w.+-]*@)?"
_PATH = r"[^\s?#@]+"
ADDRESS = re.compile(
    rf"((https?|git)://|ssh://{_USER}){_HOST}(:\d+)?/{_PATH}"
    rf"|file:///{_PATH}"
    rf"|{_USER}{_HOST}:(?![:-]|//){_PATH}"
)


def is_address(text: str) -> bool:
    """Whether git would take this for a remote's address, and not for a folder."""
    return ":" in text.partition("/")[0] and not Path(text[:MOST_CHARS]).is_dir()


def require_address(text: str) -> str:
    if len(text) <= MOST_CHARS and text.isprintable() and ADDRESS.fullmatch(text):
        return text
    if "@" in text:  # The message leaves the address out, since it may hold a secret.
        raise UsageError(
            "The remote's address seems to hold a password or a token. Nothing was stored.",
            hint="Leave it out, and give each machine an SSH key or a git credential helper.",
        )
    raise UsageError(
        "That is not the address of a git remote.",
        hint="Give https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or a folder.",
    )


def find_branch(address: str, branch: str | None) -> str:
    """The branch, once the remote is seen to have it. With None, the remote's default branch."""
    git = Git(Path("/"), ONLY_KNOWN_TRANSPORTS)
    if branch is not None and not _is_branch_name(git, branch):
        raise UsageError(f"{branch[:100]!r} is not a valid branch name.")
    ref = f"refs/heads/{branch}" if branch else "HEAD"
    listing = reach(git, address, "ls-remote", "--symref", "--", address, ref)
    if branch and f"\t{ref}\n" in listing:
        return branch
    if not branch and (default := re.match(r"ref: refs/heads/([^-]\S*)\tHEAD\n", listing)):
        return default[1]
    raise UsageError(
        f"{address} has no {f'branch {branch}' if branch else 'default branch'}.",
        hint="Push the branch first, or name another.",
        terminal_hint="Push the branch first, or name another with --branch.",
    )


def reach(git: Git, address: str, *arguments: str) -> str:
    """Run a git command that reads from the remote."""
    done = git.attempt(*arguments, timeout_seconds=NETWORK_SECONDS)
    if done.returncode != 0:
        raise GitError(
            f"Cannot read {address}.\n{done.stderr.decode(errors='replace').strip()[-1000:]}",
            hint="Check the address and the branch, and that git on this machine may read them.",
        )
    return done.stdout.decode(errors="replace")


def _is_branch_name(git: Git, name: str) -> bool:
    plain = name.isprintable() and len(name) <= 200 and name[:1] != "-" and name != "HEAD"
    return plain and git.attempt("check-ref-format", f"refs/heads/{name}").returncode == 0
