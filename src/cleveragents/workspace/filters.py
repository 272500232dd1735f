"""Content filters, which a workspace's git lacks: they may need a key that the agent must not have.

Without them, git would check a filtered file out in the form in which it is stored.
"""

from collections.abc import Iterable
from pathlib import Path

from cleveragents.domain.change import Change, FileChange, Version
from cleveragents.workspace import blobs, files
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.git import NO_CONFIG, Git, joined

FILTERED = (".", ":(exclude,attr:!filter)", ":(exclude,attr:-filter)", ":(exclude,attr:filter=lfs)")


def stand_in_for_filters(checkout: Checkout, tree: Path) -> None:
    """Give the workspace's git the filtered files of HEAD and the index as the person sees them.

    HEAD keeps its id: its tree, and each stored blob, is replaced through `refs/replace`.
    """
    listed = checkout.git.records("ls-files", "-z", "--", *FILTERED)
    paths = {path for path in listed if files.status(bytes(tree) + b"/" + path)}
    if not paths:
        return
    own, replacements = Git(tree, NO_CONFIG), {}

    def put_as_seen(git: Git, stored: dict[bytes, blobs.Blob]) -> None:
        seen = {path: each for path, each in blobs.checked_out(checkout, stored).items() if each}
        stream = (b"blob\ndata %d\n%s\n" % (len(v.content), v.content) for v in seen.values())
        own("fast-import", "--quiet", stdin=b"".join(stream))
        plain = {path: blobs.of_version(checkout, version) for path, version in seen.items()}
        git(*blobs.UPDATE_INDEX, stdin=blobs.index_info(checkout, plain))
        replacements.update({stored[path].id: blob.id for path, blob in plain.items()})

    staged = blobs.entries(checkout.git, paths)
    put_as_seen(own, {path: blob for path, blob in staged.items() if path in paths})
    if last := blobs.committed(checkout.git, paths):
        head = own.using(GIT_INDEX_FILE=str(tree / ".git/index-of-head"))
        head("read-tree", "HEAD")
        put_as_seen(head, last)
        written = head("write-tree", "--missing-ok").strip()
        replacements[own("rev-parse", "HEAD^{tree}").strip()] = written
    refs = (b"%s refs/replace/%s\n" % (new, old) for old, new in replacements.items() if new != old)
    with open(tree / ".git/packed-refs", "ab") as packed:
        packed.writelines(refs)


def as_checked_out(checkout: Checkout, change: Change) -> Change:
    """The change, with any file that the agent took from history put through its filter."""
    written = {file.path: file.after for file in change if file.after and not file.after.is_link}
    stored = {p: blobs.of_version(checkout, written[p]) for p in _filtered(checkout, written)}
    asked = b"".join(blob.id + b"\n" for blob in stored.values())
    known = checkout.git("cat-file", "--batch-check=%(objectname)", stdin=asked).splitlines()
    stored = {p: b for p, b in stored.items() if b.id in known and _was_filtered(checkout, b)}
    seen = blobs.checked_out(checkout, stored)
    mended = (
        FileChange(file.path, file.before, Version(written[file.path].mode, version.content))
        if (version := seen.get(file.path))
        else file
        for file in change
    )
    return [file for file in mended if file.before != file.after]


def _was_filtered(checkout: Checkout, blob: blobs.Blob) -> bool:
    """Whether history has it at a filtered path. A plain file may have been moved to one."""
    log = ("log", "--all", "--format=", "--name-only", "--no-renames", "-z")
    return bool(_filtered(checkout, checkout.git.records(*log, b"--find-object=" + blob.id)))


def _filtered(checkout: Checkout, paths: Iterable[bytes]) -> list[bytes]:
    fields = checkout.git.records("check-attr", "-z", "--stdin", "filter", stdin=joined(paths))
    named = zip(fields[::3], fields[2::3], strict=True)
    return [path for path, name in named if name not in (b"unspecified", b"unset", b"lfs")]
