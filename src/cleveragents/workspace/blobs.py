"""Files as git stores them, after line ends and filters, and merging them in an index."""

import os
import shutil
import tempfile
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from cleveragents.domain.change import Change, FileChange, Version, parents, path_text
from cleveragents.domain.errors import Conflict
from cleveragents.workspace import bulk, files
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.git import Git, joined
from cleveragents.workspace.merge import ClashError, FileTree, conflict, merge

GITLINK = b"160000"
ATTRIBUTES = b".gitattributes"
# For an index of our own, which must leave nothing in the repository and start no daemon.
PLAIN = ("-c", "core.splitIndex=false", "-c", "core.safecrlf=false", "-c", "core.fsmonitor=false")
FEW_PATHS = 200
UPDATE_INDEX = ("update-index", "-z", "--index-info")


class Blob(NamedTuple):
    mode: bytes
    id: bytes


Blobs = dict[bytes, Blob | None]
BlobChange = Mapping[bytes, tuple[Blob | None, Blob | None]]


def of_version(checkout: Checkout, version: Version) -> Blob:
    """The blob that holds exactly these bytes, whether or not git has it."""
    object_id = bulk.object_id(version.content, checkout.object_format)
    return Blob(version.git_mode, object_id.hex().encode())


def entries(git: Git, near: Collection[bytes]) -> dict[bytes, Blob]:
    """What git's index holds at those paths, on the way to them and below them."""
    records = git.records(*PLAIN, "ls-files", "-z", "-s")

    def place(path: bytes) -> int:
        return bisect_left(records, path, key=lambda record: record.partition(b"\t")[2])

    spans = [(path, path + b"\0") for path in set(near).union(*map(parents, near))]
    spans += [(path + b"/", path + b"0") for path in near]  # "0" follows "/".
    found = (r.partition(b"\t") for start, end in spans for r in records[place(start) : place(end)])
    return {path: Blob(*header.split()[:2]) for header, _, path in found}


def committed(git: Git, paths: Collection[bytes], commit: str = "HEAD") -> dict[bytes, Blob]:
    """What a commit holds at those paths."""
    names = [b":(literal)" + path for path in paths] if len(paths) <= FEW_PATHS else []
    listing = git.attempt("ls-tree", "-r", "-z", commit, "--", *names)  # HEAD may be unborn.
    found = (record.partition(b"\t") for record in listing.stdout.split(b"\0")[:-1])
    return {path: Blob(*header.split()[::2]) for header, _, path in found if path in paths}


def checked_out(checkout: Checkout, blobs: Mapping[bytes, Blob]) -> files.Versions:
    """The files that git would make of these blobs in the checkout: line ends, filters and LFS."""
    if not (wanted := {path: blob for path, blob in blobs.items() if blob.mode != GITLINK}):
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        git = checkout.git.using(GIT_INDEX_FILE=f"{scratch}/index")
        git(*PLAIN, *UPDATE_INDEX, stdin=index_info(checkout, wanted))
        git(*PLAIN, "checkout-index", "--all", f"--prefix={scratch}/tree/")
        tree = FileTree(os.fsencode(f"{scratch}/tree"))
        return {path: tree.read(path) for path in wanted}


def difference(git: Git, *commits: str) -> BlobChange:
    """What one commit changed, or what differs between two trees."""
    fields = git.records("diff-tree", "-r", "-z", "--root", "--no-commit-id", *commits)
    change = {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = header[1:].split()
        change[path] = (
            Blob(old_mode, old) if int(old_mode) else None,
            Blob(new_mode, new) if int(new_mode) else None,
        )
    return change


def opposite(git: Git, commit: str) -> BlobChange:
    """What would undo a commit."""
    return {path: (after, before) for path, (before, after) in difference(git, commit).items()}


def index_info(checkout: Checkout, blobs: Mapping[bytes, Blob | None]) -> bytes:
    """Input for `update-index -z --index-info`. Deletions come first, to make room."""
    nothing = Blob(b"0", b"0" * (40 if checkout.object_format == "sha1" else 64))
    ordered = sorted(blobs.items(), key=lambda item: item[1] is not None)
    return joined(b"%s %s\t%s" % (*(blob or nothing), path) for path, blob in ordered)


def merged(git: Git, change: BlobChange) -> tuple[Blobs, list[Conflict]]:
    """The entries that bring the change into git's index, and the paths that clash."""
    onto = entries(git, change)
    deleted = {path for path, (_, after) in change.items() if after is None}
    folders = {folder for path in onto.keys() - deleted for folder in parents(path)}
    result: Blobs = {}
    clashes = []
    for path, (before, after) in change.items():
        now = onto.get(path)
        try:
            for blocker in parents(path):
                if blocker in onto and onto[blocker].mode == GITLINK:
                    raise ClashError(f"inside the submodule {path_text(blocker)}")
                if after and blocker in onto and blocker not in deleted:
                    raise ClashError(f"{path_text(blocker)} is a file there")
            if after and path in folders:
                raise ClashError("a folder there")
            if after not in (before, now):
                result[path] = after if now == before else _merge_blob(git, before, now, after)
        except ClashError as clash:
            clashes.append(Conflict(path_text(path), str(clash)))
    return result, clashes


def bearing_on(git: Git, paths: Collection[bytes]) -> dict[bytes, Blob]:
    """The entries of git's index that decide how files at those paths are stored."""
    rules = {folder + b"/" + ATTRIBUTES for path in paths for folder in parents(path)}
    return entries(git, {*paths, *rules, ATTRIBUTES})


def cleaned(checkout: Checkout, index: dict[bytes, Blob], versions: files.Versions) -> Blobs:
    """The blobs that `git add` would make of these files: line ends, filters and LFS."""
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        tree.mkdir()
        files.overwrite(os.fsencode(tree), versions)
        _surround(checkout, os.fsencode(tree), versions)
        git = checkout.git_in(tree).using(GIT_INDEX_FILE=f"{scratch}/index")
        git(*PLAIN, *UPDATE_INDEX, stdin=index_info(checkout, index))
        present = joined(path for path, version in versions.items() if version)
        git(*PLAIN, "update-index", "--add", "--replace", "-z", "--stdin", stdin=present)
        blobs = entries(git, versions)
    if refused := [path for path in versions if versions[path] and path not in blobs]:
        raise conflict([Conflict(path_text(path), "git refuses this name") for path in refused])
    return {path: blobs[path] if version else None for path, version in versions.items()}


def as_git_reads(checkout: Checkout, change: Change) -> Change:
    """The change with filtered and re-encoded files in the form that `git apply` compares."""
    asked = ("check-attr", "-z", "--stdin", "filter", "working-tree-encoding", "ident")
    fields = checkout.git.records(*asked, stdin=joined(file.path for file in change))
    values = zip(fields[::3], fields[2::3], strict=True)
    converted = {path for path, value in values if value not in (b"unspecified", b"unset")}

    def clean(path: bytes, version: Version | None) -> Version | None:
        if path not in converted or version is None or version.is_link:
            return version
        with tempfile.TemporaryDirectory() as scratch:
            git = checkout.git.using(GIT_OBJECT_DIRECTORY=scratch)
            store = ("hash-object", "-w", "--stdin", b"--path=" + path)
            blob = git.line(*PLAIN, *store, stdin=version.content)
            return Version(version.mode, git("cat-file", "blob", blob))

    return [
        FileChange(file.path, clean(file.path, file.before), clean(file.path, file.after))
        for file in change
    ]


def _merge_blob(git: Git, *sides: Blob | None) -> Blob | None:
    base, ours, theirs = (
        Version(int(side.mode, 8), git("cat-file", "blob", side.id)) if side else None
        for side in sides
    )
    if base and not ours:
        raise ClashError("not committed")
    if result := merge(base, ours, theirs):
        stored = git("hash-object", "-w", "--no-filters", "--stdin", stdin=result.content)
        return Blob(result.git_mode, stored.strip())
    return None


def _surround(checkout: Checkout, tree: bytes, versions: files.Versions) -> None:
    """Add the checkout's attributes, and links to what a filter may run or read by relative path.

    Git stores a file unfiltered when it cannot start the filter, which could commit a secret.
    """
    filtered = checkout.git("config", "--get-regexp", r"^filter\.", ok=(0, 1))
    folders = {folder + b"/" for path in versions if versions[path] for folder in parents(path)}
    for folder in (b"", *folders):
        source = checkout.path + b"/" + folder
        names: Iterable[bytes] = (
            os.listdir(source) if filtered and os.path.isdir(source) else [ATTRIBUTES]
        )
        for name in names:
            target = tree + b"/" + folder + name
            if name == b".git" or folder + name in versions or os.path.lexists(target):
                continue
            if name != ATTRIBUTES:
                os.symlink(source + name, target)
            elif os.path.isfile(source + name):
                shutil.copyfile(source + name, target)
