"""Committing a change, and only that change, with the person's identity, hooks and signing.

Merging happens on git's own blobs, after clean filters, and in an index of our own. So what the
person has staged or edited, even in the same file, stays out of the commit.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cleveragents.domain.change import Change, Version, parents, path_text
from cleveragents.domain.errors import GitError
from cleveragents.workspace import files
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.git import Git, joined
from cleveragents.workspace.merge import ClashError, conflict, merge

GITLINK = b"160000"
PLAIN = ("-c", "core.splitIndex=false", "-c", "core.safecrlf=false", "-c", "core.fsmonitor=false")


class Blob(NamedTuple):
    mode: bytes
    id: bytes


Blobs = dict[bytes, Blob | None]
BlobChange = dict[bytes, tuple[Blob | None, Blob | None]]


class Draft:
    """A commit in the making, on top of `parent`. Nothing refers to it until the caller says so."""

    def __init__(self, checkout: Checkout, parent: str | None, scratch: Path) -> None:
        self._checkout, self.parent, self._scratch = checkout, parent, scratch
        self._git = self._index_of_parent("index")
        self._base = _entries(self._git)
        self.is_empty = True

    def add(self, change: Change) -> None:
        """Merge in a change given in the bytes of the working tree."""
        before = self._cleaned("before", {file.path: file.before for file in change})
        after = self._cleaned("after", {file.path: file.after for file in change})
        self._add_blobs({path: (before[path], after[path]) for path in before})

    def undo(self, commit: str) -> None:
        """Merge in the opposite of an earlier commit."""
        change = _change_of(self._checkout, commit)
        self._add_blobs({path: (after, before) for path, (before, after) in change.items()})

    def _add_blobs(self, change: BlobChange) -> None:
        merged, clashes = _merge_blobs(self._git, self._base, change)
        if clashes:
            raise conflict(clashes, "the last commit")
        _update_index(self._git, merged)
        self.is_empty = self.is_empty and not merged

    def unlike_checkout(self) -> files.Versions:
        """What to lay over a copy of the checkout to get this commit's files."""
        git, staged = self._checkout.git, _entries(self._git)
        paths = git.records("diff-index", "-z", "--name-only", "--no-renames", self._tree())
        paths += git.records("ls-files", "-z", "--others", "--exclude-standard")
        paths = [path for path in paths if path not in staged or staged[path].mode != GITLINK]
        folder = self._scratch / "smudged"
        present = joined({path for path in paths if path in staged})
        self._git("checkout-index", "-z", "--stdin", f"--prefix={folder}/", stdin=present)
        return {path: files.read(os.fsencode(folder) + b"/" + path) for path in paths}

    def commit(self, message: str, *, hooks: bool) -> str:
        text = self._scratch / "message"
        text.write_text(message, encoding="utf-8")
        if hooks:
            self._hook("pre-commit")
            self._hook("prepare-commit-msg", str(text), "message")
            self._hook("commit-msg", str(text))
        signed = self._git.line("config", "--bool", "commit.gpgSign", ok=(0, 1)) == "true"
        options = [*(["-p", self.parent] if self.parent else []), *(["-S"] if signed else [])]
        return self._git.line("commit-tree", *options, "-F", text, self._tree())

    def _tree(self) -> str:
        return self._git.line("write-tree")

    def _hook(self, name: str, *arguments: str) -> None:
        git = self._git.using(GIT_EDITOR=":")
        done = git.attempt("hook", "run", "--ignore-missing", name, "--", *arguments)
        if done.returncode != 0:
            said = (done.stdout + done.stderr).decode(errors="replace").strip()[-2000:]
            raise GitError(
                f"Your {name} hook refused the commit.\n{said}".strip(),
                hint="Fix what it reports, or apply with `--to files` and commit by hand.",
            )

    def _index_of_parent(self, name: str) -> Git:
        index = self._scratch / name
        git = self._checkout.git.using(GIT_INDEX_FILE=str(index))
        # Starting from the person's index keeps its record of files, which spares hooks a rescan.
        if (self._checkout.git_dir / "index").exists():
            shutil.copy2(self._checkout.git_dir / "index", index)
        git(*PLAIN, "read-tree", *(("--reset", "-i", self.parent) if self.parent else ("--empty",)))
        return git

    def _cleaned(self, side: str, versions: files.Versions) -> Blobs:
        """The blobs that `git add` would make of these files: line ends, filters and LFS."""
        tree = self._scratch / side
        tree.mkdir()
        files.overwrite(os.fsencode(tree), versions)
        index = self._scratch / f"{side}.index"
        git = Git(tree, {"GIT_DIR": str(self._checkout.git_dir), "GIT_WORK_TREE": str(tree)})
        git = git.using(GIT_INDEX_FILE=str(index))
        git(*PLAIN, "read-tree", "--no-sparse-checkout", self.parent or "--empty")
        present = joined(path for path, version in versions.items() if version)
        git(*PLAIN, "update-index", "--add", "--replace", "-z", "--stdin", stdin=present)
        blobs = _entries(git)
        if refused := [path for path in versions if versions[path] and path not in blobs]:
            raise conflict([f"{path_text(path)} (git refuses this name)" for path in refused])
        return {path: blobs[path] if version else None for path, version in versions.items()}


@contextmanager
def drafting(checkout: Checkout, parent: str | None) -> Iterator[Draft]:
    with tempfile.TemporaryDirectory() as scratch:
        yield Draft(checkout, parent, Path(scratch))


def _change_of(checkout: Checkout, commit: str) -> BlobChange:
    fields = checkout.git.records("diff-tree", "-r", "-z", "--root", "--no-commit-id", commit)
    change: BlobChange = {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = header[1:].split()
        change[path] = (
            Blob(old_mode, old) if int(old_mode) else None,
            Blob(new_mode, new) if int(new_mode) else None,
        )
    return change


def advance_head(checkout: Checkout, commit: str, parent: str | None, message: str) -> None:
    """Move HEAD and the index to a new commit, unless HEAD has left `parent` meanwhile."""
    git = checkout.git
    git("update-ref", "-m", f"commit: {message.splitlines()[0]}", "HEAD", commit, parent or "")
    try:
        catch_up_index(checkout, commit)
    except GitError:  # Another git command has the index locked.
        git("update-ref", *(("HEAD", parent) if parent else ("-d", "HEAD")), commit)
        raise
    git.attempt("hook", "run", "--ignore-missing", "post-commit")


def catch_up_index(checkout: Checkout, commit: str) -> None:
    """Bring a new commit's change into the person's index. What they staged wins any clash."""
    merged, _ = _merge_blobs(checkout.git, _entries(checkout.git), _change_of(checkout, commit))
    _update_index(checkout.git, merged)


def contains(checkout: Checkout, ref: str, commit: str) -> bool:
    return checkout.git.attempt("merge-base", "--is-ancestor", commit, ref).returncode == 0


def _entries(git: Git) -> dict[bytes, Blob]:
    records = (record.partition(b"\t") for record in git.records("ls-files", "-z", "-s"))
    return {path: Blob(*header.split()[:2]) for header, _, path in records}


def _merge_blobs(git: Git, onto: dict[bytes, Blob], change: BlobChange) -> tuple[Blobs, list[str]]:
    deleted = {path for path, (_, after) in change.items() if after is None}
    adds = any(path not in onto for path in change)
    folders = {folder for path in onto.keys() - deleted for folder in parents(path)} if adds else ()
    merged: Blobs = {}
    clashes = []
    for path, (before, after) in change.items():
        now = onto.get(path)
        try:
            for blocker in onto.keys() & set(parents(path)) - deleted:
                kind = "submodule" if onto[blocker].mode == GITLINK else "file"
                raise ClashError(f"inside the {kind} {path_text(blocker)}")
            if after and path in folders:
                raise ClashError("a folder there")
            if before != after and after != now:
                merged[path] = after if now == before else _merge_blob(git, before, now, after)
        except ClashError as clash:
            clashes.append(f"{path_text(path)} ({clash if now or not before else 'not committed'})")
    return merged, clashes


def _merge_blob(git: Git, *sides: Blob | None) -> Blob | None:
    base, ours, theirs = (
        Version(int(side.mode, 8), git("cat-file", "blob", side.id)) if side else None
        for side in sides
    )
    if result := merge(base, ours, theirs):
        stored = git("hash-object", "-w", "--no-filters", "--stdin", stdin=result.content)
        return Blob(result.git_mode, stored.strip())
    return None


def _update_index(git: Git, blobs: Blobs) -> None:
    if not blobs:
        return
    nothing = Blob(b"0", b"0" * len(git.line("hash-object", "--stdin")))
    ordered = sorted(blobs.items(), key=lambda item: item[1] is not None)
    lines = (b"%s %s\t%s" % (*(blob or nothing), path) for path, blob in ordered)
    git("update-index", "-z", "--index-info", stdin=joined(lines))
