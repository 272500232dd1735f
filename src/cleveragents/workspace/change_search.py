"""Finding where a landed change has got to, so that Revert claims no more than it did."""

from collections.abc import Iterable
from itertools import islice

from cleveragents.domain.change import Change, FileChange, Version
from cleveragents.workspace import blobs
from cleveragents.workspace.blobs import Blob
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.commits import contains, exists
from cleveragents.workspace.git import Git
from cleveragents.workspace.merge import ClashError, merge

MOST_PATHSPECS, MOST_COMMITS = 200, 20


def branches_with(checkout: Checkout, commit: str) -> list[str]:
    if not exists(checkout, commit):
        return []
    holding = ("--format=%(refname:lstrip=2)", "--contains", commit, "refs/heads")
    return checkout.git.line("for-each-ref", *holding).split()


def is_in_index(checkout: Checkout, commit: str) -> bool:
    """Whether the index has a commit's change, as a squash or a pick leaves it."""
    if not exists(checkout, commit):
        return False
    opposite = blobs.opposite(checkout.git, commit)
    undone, _ = blobs.merged(checkout.git, opposite)
    staged = blobs.entries(checkout.git, undone)
    held = [path for path, blob in undone.items() if blob != staged.get(path)]
    # A file can be missing for many reasons, so deletions count only if they are all there is.
    return any(path in staged for path in held) or 0 < len(held) == len(opposite)


def staged_among(checkout: Checkout, paths: list[bytes]) -> list[bytes]:
    """Those of the paths that differ between HEAD and the index."""
    staged = ("diff", "--cached", "-z", "--name-only", "--no-renames", "--no-relative")
    return checkout.git.records(*staged, "--", *_pathspecs(paths))


def is_staged(checkout: Checkout, change: Change) -> bool:
    """Whether a file is staged exactly as the change leaves it."""
    after = {file.path: file.after and blobs.of_version(checkout, file.after) for file in change}
    staged, index = staged_among(checkout, list(after)), blobs.entries(checkout.git, after)
    return any(path in after and index.get(path) == after[path] for path in staged)


def stashes_with(checkout: Checkout, change: Change, *, since: float) -> list[str]:
    if not checkout.tip("refs/stash"):
        return []
    refs = _refs_that_gained(checkout, [file.swapped() for file in change], since)
    return [ref for ref in refs if ref.startswith("stash@")]


def refs_with(checkout: Checkout, undoing: Change, commit: str, *, since: float) -> list[str]:
    """Where a change that is not in the files may be. `commit` is the one it landed as, if any."""
    if commit and contains(checkout, "HEAD", commit):
        return []
    return branches_with(checkout, commit) or _refs_that_gained(checkout, undoing, since)


def _refs_that_gained(checkout: Checkout, undoing: Change, since: float) -> list[str]:
    """The branches and stashes that have lately gained what `undoing` would take out."""
    git, by_path = checkout.git, {file.path: file for file in undoing}
    stashes = git.line("stash", "list", "--format=%gd").split()
    starts = ("--ignore-missing", "--branches", *stashes, "--not", "HEAD")
    recent = (f"--since=@{int(since)}", f"-{MOST_COMMITS}", "--full-history", "--no-show-signature")
    log = ("-c", "log.follow=false", "log", "--format=%S %H %P", *recent, *starts)
    found, lines = [], git.line(*log, "--", *_pathspecs(by_path)).splitlines()
    for ref, commit, *parents in map(str.split, lines):
        changed = blobs.difference(git, *parents[:1], commit)
        if ref not in found and any(
            _would_alter(git, by_path[path], changed[path][1]) for path in changed.keys() & by_path
        ):
            found.append(ref)
    return found


def _would_alter(git: Git, file: FileChange, blob: Blob | None) -> bool:
    if not (blob and file.before):
        return not (blob or file.before)
    content = git("cat-file", "--filters", b"--path=" + file.path, blob.id)
    mode = file.before.mode if blob.mode == file.before.git_mode else int(blob.mode, 8)
    there = Version(mode, content)
    try:
        return merge(file.before, there, file.after) != there
    except ClashError:  # The same lines were worked on there, most likely on top of the change.
        return True


def _pathspecs(paths: Iterable[bytes]) -> list[bytes]:
    return [b":(literal)" + path for path in islice(paths, MOST_PATHSPECS)]
