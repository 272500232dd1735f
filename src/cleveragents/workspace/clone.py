"""This machine's copy of a remote project. It is a cache: nothing in it is anyone's work."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cleveragents.domain.project import Project
from cleveragents.workspace import files
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.git import Git
from cleveragents.workspace.remote import NETWORK_SECONDS, ONLY_KNOWN_TRANSPORTS, reach

NOBODY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "CleverAgents"), ("EMAIL", "cleveragents@localhost"))
}


class Clone(Checkout):
    """Its files hold still only inside `showing`."""

    def __init__(self, clones: Path, project: Project) -> None:
        self.address, self.branch = project.location, project.branch or ""
        self._folder = clones / _folder_name(project.key)
        root = self._folder / "files"
        if not root.exists():
            self._create(root)
        super().__init__(root)
        self.git = self.git.using(**ONLY_KNOWN_TRANSPORTS)

    @contextmanager
    def showing(self, commit: str | None = None) -> Iterator[str]:
        """Keep the files at a fetched commit, or at the branch's tip, and give its id."""
        with self._turn():
            commit = commit or self._fetch()
            shown = self._folder / "shown"
            last = shown.read_text() if shown.exists() else None
            if last != commit:
                shown.unlink(missing_ok=True)
                self.git("checkout", "--quiet", "--force", "-B", self.branch, commit, "--")
                if last is None:  # The last checkout may have been cut short.
                    self.git("clean", "-qffdx")
                shown.write_text(commit)
            yield commit

    @contextmanager
    def copy_at(self, commit: str) -> Iterator[Path]:
        """A throwaway checkout, for commands that may write what they like."""
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            self.git("clone", "--quiet", "--shared", "--no-checkout", ".", folder)
            copy = Git(Path(folder))
            copy("remote", "set-url", "--", "origin", self.address)
            copy("checkout", "--quiet", "-B", self.branch, commit, "--")
            yield Path(folder)

    @contextmanager
    def writing(self) -> Iterator[None]:
        yield  # Apply writes to the remote, never to these files.

    def fetch(self) -> str:
        """The branch's tip on the remote, whose history is now here."""
        with self._turn():
            return self._fetch()

    def fetch_objects(self, branch: str) -> None:
        """Bring another branch's history here, under no name."""
        with self._turn():
            self._bring(f"refs/heads/{branch}")

    def remote_tip(self, branch: str) -> str | None:
        ref = f"refs/heads/{branch}"
        listing = reach(self.git, self.address, "ls-remote", "--", self.address, ref)
        lines = (line.split("\t") for line in listing.splitlines())
        return next((commit for commit, name in lines if name == ref), None)

    def swap(self, branch: str, old: str | None, new: str | None) -> str | None:
        """Move a branch on the remote, only if it is at `old`. Return what git said if it failed.

        Given a child of `old`, the lease overwrites nothing. It is stricter than a plain push,
        which would bring back commits that someone has since taken off the branch.
        """
        ref = f"refs/heads/{branch}"
        done = self.git.attempt(
            *("push", "--quiet", "--no-follow-tags", f"--force-with-lease={ref}:{old or ''}"),
            *("--", self.address, f"{new or ''}:{ref}"),
            timeout_seconds=NETWORK_SECONDS,
        )
        said = done.stderr.decode(errors="replace").strip()[-2000:]
        return (said or "git gave no reason") if done.returncode else None

    def pack(self, commit: str, parent: str) -> bytes:
        """What a clone that has `parent` needs in order to have this very commit."""
        wanted = f"{commit}\n^{parent}\n".encode()
        return self.git("pack-objects", "--quiet", "--revs", "--thin", "--stdout", stdin=wanted)

    def unpack(self, pack: bytes) -> None:
        self.git("unpack-objects", "-q", stdin=pack)

    def require_identity(self) -> None:
        """Commit under our own name if git on this machine has been given none."""
        if self.git.attempt("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT").returncode:
            self.git = self.git.using(**NOBODY)

    def _fetch(self) -> str:
        ref = f"refs/remotes/origin/{self.branch}"
        self._bring(f"+refs/heads/{self.branch}:{ref}")
        return self.git.line("rev-parse", "--verify", ref)

    def _bring(self, wanted: str) -> None:
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        in_our_turn = ("-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false")
        reach(self.git, self.address, *in_our_turn, "fetch", *options, "--", self.address, wanted)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with files.locked(self._folder):
            git_dir = self.root / ".git"
            for left_by_the_dead in (*git_dir.glob("*.lock"), *git_dir.glob("refs/**/*.lock")):
                left_by_the_dead.unlink(missing_ok=True)
            yield

    def _create(self, root: Path) -> None:
        self._folder.parent.mkdir(mode=0o700, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        with files.locked(self._folder):
            if root.exists():
                return
            draft = self._folder / "draft"
            files.remove(draft)
            (self._folder / "shown").unlink(missing_ok=True)
            reach(
                Git(self._folder, ONLY_KNOWN_TRANSPORTS),
                self.address,
                *("clone", "--quiet", "--no-local", "--template=", "--single-branch", "--no-tags"),
                *("--origin=origin", f"--branch={self.branch}", "--", self.address, str(draft)),
            )
            draft.rename(root)


def remove_all_but(clones: Path, project_keys: Iterable[str]) -> int:
    """Delete the clones of every other project, and return how many went."""
    kept = set(map(_folder_name, project_keys))
    unused = [folder for folder in clones.glob("*") if folder.name not in kept]
    for folder in unused:
        with suppress(FileNotFoundError), files.locked(folder):
            # First, so that a deletion that is cut short leaves nothing that passes for a clone.
            with suppress(FileNotFoundError):
                (folder / "files").rename(folder / "draft")
            files.remove(folder)
    return len(unused)


def _folder_name(project_key: str) -> str:
    return hashlib.sha256(project_key.encode()).hexdigest()[:16]
