"""The workspace's own git repository: the project's history to read, and nothing of it to harm."""

import os
import re
import shutil
from pathlib import Path

from cleveragents.workspace import files
from cleveragents.workspace.checkout import Checkout

# The settings that decide what `git status` says and whose name is on a commit.
CARRIED = (
    r"core\.(autocrlf|eol|filemode|symlinks|ignorecase|sparsecheckout.*)|user\.(name|email)"
    r"|filter\.lfs\.process"
)
PROMISOR = re.compile(rb"remote\.[\w-]+\.promisor")
REFS = ("refs/heads", "refs/tags", "refs/remotes")


def create_repository(checkout: Checkout, tree: Path, mounts: Path) -> list[tuple[Path, Path]]:
    """Write `tree/.git` anew. Return each borrowed object folder, and where git looks for it.

    Those places are links under `mounts`, so that one path serves in a sandbox and out of it.
    """
    git_dir = tree / ".git"
    for old in (git_dir, mounts):
        files.remove(old)
    for folder in (git_dir / "objects/info", git_dir / "refs", git_dir / "info", mounts):
        folder.mkdir(parents=True)
    own, *shared = _object_folders(checkout.common_dir / "objects")
    (mounts / "objects").symlink_to(own)
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(mounts / "objects"))

    git = checkout.git
    refs = git("for-each-ref", "--format=%(objectname) %(refname)", *REFS)
    (git_dir / "packed-refs").write_bytes(refs)
    branch = git("symbolic-ref", "-q", "HEAD", ok=(0, 1))
    (git_dir / "HEAD").write_bytes(b"ref: " + branch if branch else git("rev-parse", "HEAD"))
    (git_dir / "config").write_bytes(_config(checkout))
    _copy(checkout.common_dir, git_dir, "shallow", "info/exclude", "info/attributes")
    _copy(checkout.git_dir, git_dir, "index", "sharedindex.*", "info/sparse-checkout")
    borrowed = [(own, mounts / "objects"), *((folder, folder) for folder in shared)]
    if (large := checkout.common_dir / "lfs/objects").is_dir():
        (mounts / "lfs").mkdir()  # git-lfs looks beside each borrowed object folder.
        (mounts / "lfs/objects").symlink_to(large)
        borrowed.append((large.resolve(), mounts / "lfs/objects"))
    return borrowed


def _object_folders(objects: Path) -> list[Path]:
    found = [objects.resolve()]
    for folder in found:
        alternates = folder / "info/alternates"
        for line in alternates.read_bytes().splitlines() if alternates.is_file() else ():
            other = (folder / os.fsdecode(line)).resolve()
            if other.is_dir() and other not in found:
                found.append(other)
    return found


def _config(checkout: Checkout) -> bytes:
    # Copies keep their files' times, so with these two the project's index is valid as it is.
    settings = [(b"core.checkstat", b"minimal"), (b"core.trustctime", b"false")]
    if checkout.object_format != "sha1":
        settings.append((b"core.repositoryformatversion", b"1"))
        settings.append((b"extensions.objectformat", checkout.object_format.encode()))
    settings += [
        (name, value)
        for name, value in checkout.settings.items()
        if re.fullmatch(CARRIED, os.fsdecode(name))
    ]
    # In a partial clone, git fetches from this remote the history that is not here yet.
    for name in filter(PROMISOR.fullmatch, checkout.settings):
        url = checkout.settings.get(key := name.removesuffix(b"promisor") + b"url", b"")
        settings += [(name, checkout.settings[name]), (key, re.sub(rb"://[^/]*@", b"://", url))]
    return b"".join(config_entry(name, value) for name, value in settings)


def global_config(checkout: Checkout) -> bytes:
    """What a repository that a command makes for itself needs of the person's settings."""
    names = (b"user.name", b"user.email", b"init.defaultbranch")
    return b"".join(config_entry(n, checkout.settings[n]) for n in names if n in checkout.settings)


def config_entry(name: bytes, value: bytes) -> bytes:
    section, _, key = name.rpartition(b".")
    quoted = value.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    return b'[%s]\n\t%s = "%s"\n' % (section, key, quoted)


def _copy(source: Path, target: Path, *patterns: str) -> None:
    for pattern in patterns:
        for file in source.glob(pattern):
            shutil.copy2(file, target / file.relative_to(source))
