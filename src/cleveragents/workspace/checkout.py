"""The person's checkout: where its repository is, and how to take turns with it."""

import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path

from cleveragents.domain.change import is_within
from cleveragents.domain.errors import GitError, PlanError, UsageError
from cleveragents.workspace import files
from cleveragents.workspace.git import Argument, Git

OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}
# These are refs, which are files only in git's older way of storing them.
OPERATION_REFS = {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
DETACHED = "a detached HEAD"
INDEX_PATIENCE_SECONDS = 1.0
HOOK_PATIENCE_SECONDS = 3.0


class Checkout:
    def __init__(self, root: Path) -> None:
        if not (root / ".git").exists():
            raise UsageError(
                f"There is no longer a git repository at {root}.",
                hint="Move it back, or cancel the plan.",
            )
        self.root = root
        self.git = Git(root)
        self._is_writing = False

    @property
    def path(self) -> bytes:
        return os.fsencode(self.root)

    @property
    def git_dir(self) -> Path:
        return Path(self._facts[1])

    @property
    def common_dir(self) -> Path:
        """Where objects and refs are. It differs from `git_dir` in a linked worktree."""
        return self.root / self._facts[2]

    @property
    def object_format(self) -> str:
        return self._facts[3]

    def head(self) -> str | None:
        """The current commit, or None before the first."""
        return self.tip("HEAD^{commit}")

    def current_branch(self) -> str:
        """The name of the current branch, or DETACHED."""
        return self.git.line("branch", "--show-current") or DETACHED

    def branch_in_the_way(self, name: str) -> str | None:
        """A branch that keeps one of that name from being made. Names nest as folders do."""
        top = f"refs/heads/{name.partition('/')[0]}"
        names = self.git.line("for-each-ref", "--format=%(refname:lstrip=2)", top).split()
        return next((old for old in names if is_within(old, name) or is_within(name, old)), None)

    def tip(self, ref: str) -> str | None:
        return self.git.line("rev-parse", "-q", "--verify", ref, ok=(0, 1)) or None

    @cached_property
    def settings(self) -> dict[bytes, bytes]:
        records = (each.partition(b"\n") for each in self.git.records("config", "-z", "--list"))
        return {name: value if has_value else b"true" for name, has_value, value in records}

    @property
    def filter_names(self) -> set[bytes]:
        """Git's content filters, other than LFS."""
        found = (re.fullmatch(rb"filter\.(.+)\.\w+", name) for name in self.settings)
        return {match[1] for match in found if match} - {b"lfs"}

    def git_in(self, tree: Path) -> Git:
        """This repository, with other files for a working tree."""
        return Git(tree, {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(tree)})

    def require_no_operation(self) -> None:
        """A commit of ours would become part of a merge or rebase that is under way."""
        names = [name for marker, name in OPERATIONS.items() if (self.git_dir / marker).exists()]
        names += [name for ref, name in OPERATION_REFS.items() if self.tip(ref)]
        if names or self.git("ls-files", "--unmerged"):
            name = names[0] if names else "merge"
            raise PlanError(
                f"The checkout is in the middle of a {name}, so it cannot take a commit.",
                hint=f"Finish the {name} first. Or apply to the files, or to a new branch.",
            )

    def require_identity(self) -> None:
        for role in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
            if self.git.attempt("var", role).returncode != 0:
                raise GitError(
                    "Git does not know whose name to put on a commit.",
                    hint="Set user.name and user.email with `git config`.",
                )

    def await_index(self) -> None:
        """Editors lock the index for a moment whenever a file changes, so give them that moment."""
        lock, deadline = self.git_dir / "index.lock", time.monotonic() + INDEX_PATIENCE_SECONDS
        while lock.exists():
            if time.monotonic() > deadline:
                raise GitError(
                    "Another git command has the index locked.",
                    hint=f"Let it finish. If none is running, delete {lock}.",
                )
            time.sleep(0.02)

    def alter(self, *arguments: Argument, stdin: bytes = b"") -> None:
        """Change a ref or the index. Git finishes even if we are killed, so it leaves no lock."""
        arguments = ("-c", "core.fsmonitor=false", *arguments)
        code, said = self.run_to_its_end(self.git, *arguments, stdin=stdin)
        if code != 0:
            raise self.git.failure(arguments, said)

    def run_to_its_end(
        self,
        git: Git,
        *arguments: Argument,
        stdin: bytes = b"",
        on_output: Callable[[str], None] = lambda text: None,
    ) -> tuple[int, str]:
        """Run a git command, or a hook, that must not be cut short. Recovery waits for it."""
        with files.locked(self.common_dir / "objects") as lock:
            return git.run_to_its_end(*arguments, stdin=stdin, holding=lock, on_output=on_output)

    def await_git(self) -> None:
        """Wait a while for what `run_to_its_end` started in a process that has since died."""
        deadline = time.monotonic() + HOOK_PATIENCE_SECONDS
        while True:
            with (
                suppress(BlockingIOError),
                files.locked(self.common_dir / "objects", fcntl.LOCK_EX | fcntl.LOCK_NB),
            ):
                return
            if time.monotonic() > deadline:
                raise GitError("A git hook that it started is still running.")
            time.sleep(0.02)

    def operation_turn(self) -> AbstractContextManager[object]:
        """Held for a whole Apply or Revert, checks included."""
        return files.locked(self.git_dir)

    @contextmanager
    def writing(self) -> Iterator[None]:
        with files.locked(self.root):
            self._is_writing = True
            try:
                yield
            finally:
                self._is_writing = False

    def reading(self) -> AbstractContextManager[object]:
        """Held for a snapshot, so that it never sees half of anyone else's Apply."""
        return nullcontext() if self._is_writing else files.locked(self.root, fcntl.LOCK_SH)

    @cached_property
    def _facts(self) -> list[str]:
        asked = (
            "--show-toplevel",
            "--absolute-git-dir",
            "--git-common-dir",
            "--show-object-format",
        )
        facts = self.git.line("rev-parse", *asked).split("\n")
        if len(facts) != len(asked) or not self.root.samefile(facts[0]):
            raise UsageError(
                f"Git keeps the files of {self.root} somewhere else (core.worktree), or its path "
                "has a line break in it. Neither is supported.",
                hint="Work in an ordinary clone or a linked worktree.",
            )
        return facts
