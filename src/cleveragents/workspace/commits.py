"""Committing a change, and only that change, with the person's identity, hooks and signing.

Merging happens on git's own blobs, after clean filters, and in an index of our own. So what the
person has staged or edited, even in the same file, stays out of the commit.
"""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cleveragents.domain.change import Change, FileChange, Version, path_text
from cleveragents.domain.errors import ConflictError, GitError, listed
from cleveragents.domain.secrets import redact
from cleveragents.workspace import blobs, files
from cleveragents.workspace.blobs import GITLINK, PLAIN, UPDATE_INDEX, BlobChange
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.git import Git, joined
from cleveragents.workspace.merge import FileTree, conflict
from cleveragents.workspace.private_files import persons_secrets

# How `ls-files -v` shows the entries that these options marked.
MARKS = {"--skip-worktree": (b"S", b"s"), "--assume-unchanged": (b"h", b"s")}


class Draft:
    """A commit in the making, on top of HEAD. Nothing refers to it until the caller says so."""

    def __init__(
        self, checkout: Checkout, scratch: Path, message: str, on_output: Callable[[str], None]
    ) -> None:
        checkout.require_identity()
        self._on_output = on_output
        self._checkout, self._scratch, self.parent = checkout, scratch, checkout.head()
        self._message = scratch / "message"
        self._message.write_text(message, encoding="utf-8")
        self._git = checkout.git.using(GIT_INDEX_FILE=str(scratch / "index"))
        # Starting from the person's index keeps its record of files, which spares hooks a rescan.
        if (checkout.git_dir / "index").exists():
            shutil.copy2(checkout.git_dir / "index", scratch / "index")
        self._start_from(self.parent)
        self._parent_tree = self.tree()

    @property
    def is_empty(self) -> bool:
        return self.tree() == self._parent_tree

    def left_alone_of(self, commit: str) -> list[bytes]:
        """The paths that an earlier commit changed, and this one does not."""
        ours = self._change()
        return [path for path in blobs.difference(self._git, commit) if path not in ours]

    def add(self, change: Change) -> None:
        """Merge in a change given in the bytes of the working tree."""
        index = blobs.bearing_on(self._git, [file.path for file in change])
        before = blobs.cleaned(self._checkout, index, {file.path: file.before for file in change})
        after = blobs.cleaned(self._checkout, index, files.outcome(change))
        self._merge({path: (before[path], after[path]) for path in before})

    def undo(self, commit: str) -> None:
        """Merge in the opposite of an earlier commit."""
        self._merge(blobs.opposite(self._git, commit))

    def require_fit_with_staged(self) -> None:
        """Or the index could not take this commit, and the person's next one would undo it."""
        if clashes := blobs.merged(self._checkout.git, self._change())[1]:
            raise conflict(clashes, "what you have staged", "Commit or unstage that first.")

    def unlike_checkout(self) -> tuple[files.Versions, files.Versions]:
        """What to lay over a copy of the checkout to get this commit's files, and its parent's."""
        git = self._checkout.git
        differing = ("diff-index", "-z", "--name-only", "--no-renames", "--ignore-submodules")
        paths = git.records(*differing, self.tree())
        paths += git.records("ls-files", "-z", "--others", "--exclude-standard")
        hidden = {path for marked in _marked(git).values() for path in marked}
        paths += [path for path in hidden if files.status(self._checkout.path + b"/" + path)]
        versions = self._checked_out(path for path in paths if not path.endswith(b"/"))
        change = self._change()
        old = {path: before for path, (before, _) in change.items() if before}
        return versions, {
            **versions,
            **dict.fromkeys(change),
            **blobs.checked_out(self._checkout, old),
        }

    def run_hooks(self, written: Change) -> Change:
        """Run the hooks on the files that were `written`, and return those as the hooks left them.

        A pre-commit hook that rewrites them and fails, as formatters do, gets one more try. An
        edit that adds words may be the person's save, so it is never taken for the hook's.
        """
        ours, as_written = self.tree(), written
        try:
            written = self._pre_commit(written)
        except GitError as refusal:
            self._require_in_place(written)
            tree = FileTree(self._checkout.path)
            rewritten = [FileChange(f.path, f.after, tree.read(f.path)) for f in written]
            edits = [file for file in rewritten if file.before != file.after]
            if not edits or any(map(_has_new_words, edits)):
                raise
            self._start_from(ours)
            try:
                self.add(edits)
            except ConflictError:
                raise refusal from None
            pairs = zip(written, rewritten, strict=True)
            written = self._pre_commit([FileChange(a.path, a.before, b.after) for a, b in pairs])
        self._hook("prepare-commit-msg", str(self._message), "message")
        self._hook("commit-msg", str(self._message))
        self._require_in_place(as_written)
        if not self._message.read_bytes().strip():
            raise GitError("A hook emptied the commit message, which calls the commit off.")
        return written

    def commit(self) -> str:
        signed = self._git.line("config", "--bool", "commit.gpgSign", ok=(0, 1)) == "true"
        options = [*(["-p", self.parent] if self.parent else []), *(["-S"] if signed else [])]
        return self._git.line("commit-tree", *options, "-F", self._message, self.tree())

    def require_same_head(self) -> None:
        if self._checkout.head() != self.parent:
            raise GitError(
                "Another commit was made or checked out while the hooks ran.",
                hint="It may hold a part of the change. Look at it, and try again.",
            )
        self._checkout.require_no_operation()

    def _require_in_place(self, written: Change) -> None:
        """A stash, a reset or a commit that the person makes meanwhile is no hook's edit."""
        self.require_same_head()
        tree = FileTree(self._checkout.path)
        now = {f.path: found for f in written if (found := tree.read(f.path)) != f.after}
        stored = blobs.committed(self._checkout.git, now) if now else {}
        last = blobs.checked_out(self._checkout, stored)
        if back := [
            path_text(file.path)
            for file in written
            if file.path in now
            and _content(now[file.path]) in map(_content, (file.before, last.get(file.path)))
        ]:
            raise GitError(
                f"{listed(back)} lost the change while the hooks ran.",
                hint="Try again, and leave git alone until the hooks have ended.",
            )

    def _pre_commit(self, written: Change) -> Change:
        """A hook that stages a file stages the person's edits with it.

        So only its own rewriting of the written files joins the commit.
        """
        ours = self.tree()
        self._hook("pre-commit")
        if not (staged := blobs.difference(self._git, ours, self.tree())):
            return written
        on_disk = {file.path: file.after for file in written if file.path in staged}
        rewritten = self._checked_out(on_disk)
        self._start_from(ours)
        cleaned = blobs.cleaned(self._checkout, blobs.bearing_on(self._git, on_disk), on_disk)
        edits = {path: (blob, staged[path][1]) for path, blob in cleaned.items()}
        edits = {path: sides for path, sides in edits.items() if sides[0] != sides[1]}
        self._merge(edits, "what your pre-commit hook staged")
        # An edit that adds words may be the person's save, which Revert must not take out.
        own = {p for p in edits if not _has_new_words(FileChange(p, on_disk[p], rewritten[p]))}
        if doubtful := sorted(edits.keys() - own):
            self._on_output(
                f"The commit also has what the hook staged in {listed(map(path_text, doubtful))}. "
                "Revert will leave that in your files.\n"
            )
        return [_ending_as(f, rewritten[f.path]) if f.path in own else f for f in written]

    def _start_from(self, tree: str | None) -> None:
        self._git(*PLAIN, "read-tree", *(("--reset", "-i", tree) if tree else ("--empty",)))

    def tree(self) -> str:
        return self._git.line(*PLAIN, "write-tree")

    def _change(self) -> BlobChange:
        return blobs.difference(self._git, self._parent_tree, self.tree())

    def _merge(self, change: BlobChange, where: str = "the last commit") -> None:
        merged, clashes = blobs.merged(self._git, change)
        if clashes:
            raise conflict(clashes, where)
        self._git(*PLAIN, *UPDATE_INDEX, stdin=blobs.index_info(self._checkout, merged))

    def _checked_out(self, paths: Iterable[bytes]) -> files.Versions:
        """Those paths of the commit, as git would check them out."""
        wanted = set(paths)
        staged = blobs.entries(self._git, wanted)
        present = {path for path in wanted & staged.keys() if staged[path].mode != GITLINK}
        with tempfile.TemporaryDirectory() as folder:
            options = ("-z", "--stdin", "--ignore-skip-worktree-bits", f"--prefix={folder}/")
            self._git(*PLAIN, "checkout-index", *options, stdin=joined(present))
            tree = FileTree(os.fsencode(folder))
            return {path: tree.read(path) for path in sorted(wanted)}

    def _hook(self, name: str, *arguments: str) -> None:
        git = self._git.using(GIT_EDITOR=":")
        run = ("hook", "run", "--ignore-missing", name, "--", *arguments)
        code, said = self._checkout.run_to_its_end(
            git, *run, on_output=lambda text: self._on_output(self._blanked(text))
        )
        if code != 0:
            raise GitError(
                f"Your {name} hook refused the commit.\n{self._blanked(said)}".strip(),
                hint="Fix what it reports, or make the commit by hand.",
            )

    def _blanked(self, output: str) -> str:
        return output and redact(output, persons_secrets(self._checkout))


@contextmanager
def drafting(checkout: Checkout, message: str, on_output: Callable[[str], None]) -> Iterator[Draft]:
    """`on_output` gets what hooks print."""
    with tempfile.TemporaryDirectory(prefix="cleveragents-") as scratch:
        yield Draft(checkout, Path(scratch), message, on_output)


def advance_head(checkout: Checkout, commit: str, parent: str | None) -> None:
    """Move HEAD and the index to a new commit, unless HEAD has left `parent` meanwhile."""
    subject = checkout.git.line("rev-list", "-1", "--no-commit-header", "--format=%s", commit)
    checkout.await_index()
    checkout.alter("update-ref", "-m", f"commit: {subject}", "HEAD", commit, parent or "")
    try:
        catch_up_index(checkout, commit)
    except GitError:
        checkout.alter("update-ref", *(("HEAD", parent) if parent else ("-d", "HEAD")), commit)
        raise
    checkout.run_to_its_end(checkout.git, "hook", "run", "--ignore-missing", "post-commit")


def catch_up_index(checkout: Checkout, commit: str) -> None:
    """Bring a new commit's change into the person's index. What they staged wins any clash."""
    git = checkout.git
    merged, _ = blobs.merged(git, blobs.difference(git, commit))
    if not merged:
        return
    marks = _marked(git)
    checkout.await_index()
    checkout.alter(*UPDATE_INDEX, stdin=blobs.index_info(checkout, merged))
    # A new entry lacks the marks that hide a person's local edits, and its file's timestamps.
    with suppress(GitError):
        for option, marked in marks.items():
            if paths := [path for path in marked if merged.get(path)]:
                checkout.alter("update-index", option, "-z", "--stdin", stdin=joined(paths))
        checkout.alter("update-index", "-q", "--ignore-submodules", "--refresh")


def paths_committed_since(checkout: Checkout, commit: str | None) -> set[bytes]:
    """The paths in which HEAD differs from an earlier HEAD, which is None before any commit."""
    if not (head := checkout.head()) or head == commit:
        return set()
    if commit and exists(checkout, commit):
        return set(blobs.difference(checkout.git, commit, head))
    return set(checkout.git.records("ls-tree", "-r", "-z", "--name-only", head))


def contains(checkout: Checkout, ref: str, commit: str) -> bool:
    return checkout.git.attempt("merge-base", "--is-ancestor", commit, ref).returncode == 0


def exists(checkout: Checkout, commit: str) -> bool:
    return checkout.git.attempt("cat-file", "-e", commit).returncode == 0


def _marked(git: Git) -> dict[str, list[bytes]]:
    """The paths whose local edits are hidden from git, by the option that hides them."""
    lines = [line for line in git.records("ls-files", "-z", "-v") if line[:1] != b"H"]
    return {option: [x[2:] for x in lines if x[:1] in tags] for option, tags in MARKS.items()}


def _has_new_words(edit: FileChange) -> bool:
    def words(version: Version | None) -> Counter[bytes]:
        return Counter(re.findall(rb"\w+", (_content(version) or b"").lower()))

    return not words(edit.after) <= words(edit.before)


def _content(version: Version | None) -> bytes | None:
    return version.content if version else None


def _ending_as(file: FileChange, staged: Version | None) -> FileChange:
    """Git knows only whether a file is executable, so the rest of its mode is as it was written."""
    if file.after and staged and file.after.git_mode == staged.git_mode:
        staged = Version(file.after.mode, staged.content)
    return FileChange(file.path, file.before, staged)
