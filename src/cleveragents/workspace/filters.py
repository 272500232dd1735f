"""Content filters, which a workspace's git lacks: they may need a key that the agent must not have.

Without them, git would check a filtered file out in the form in which it is stored.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from cleveragents.domain.change import Change, FileChange, Version
from cleveragents.workspace import blobs
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.git import joined
from cleveragents.workspace.repository import config_entry

FILTERED = (".", ":(exclude,attr:!filter)", ":(exclude,attr:-filter)", ":(exclude,attr:filter=lfs)")
# Each looks its input up by object id, and passes on what it does not know.
LOOK_UP = (
    b'f=$(mktemp); cat >"$f"; known=.git/filtered/%s-$(git hash-object --no-filters "$f"); '
    b'if [ -f "$known" ]; then %s; else cat "$f"; fi; rm "$f"'
)
CLEAN = LOOK_UP % (b"clean", b'git cat-file blob "$(cat "$known")"')
SMUDGE = LOOK_UP % (b"smudge", b'cat "$known"')


def stand_in_for_filters(checkout: Checkout, tree: Path) -> None:
    """Give the workspace's git filters that know the files of HEAD and the index, and no others."""
    paths = set(checkout.git.records("ls-files", "-z", "--", *FILTERED))
    staged = {path: b for path, b in blobs.entries(checkout.git, paths).items() if path in paths}
    (table := tree / ".git/filtered").mkdir()
    for stored in (staged, dict(blobs.committed(checkout.git, paths).items() - staged.items())):
        for path, version in blobs.checked_out(checkout, stored).items():
            if version:
                stored_id, seen_id = stored[path].id, blobs.of_version(checkout, version).id
                (table / f"smudge-{stored_id.decode()}").write_bytes(version.content)
                (table / f"clean-{seen_id.decode()}").write_bytes(stored_id)
    settings = [(b"diff.filtered.textconv", b"cat")]  # With this, a diff is of filtered text.
    for name in checkout.filter_names:
        settings += [(b"filter.%s.clean" % name, CLEAN), (b"filter.%s.smudge" % name, SMUDGE)]
    with open(tree / ".git/config", "ab") as config:
        config.writelines(config_entry(*setting) for setting in settings)
    with open(tree / ".git/info/attributes", "ab") as attributes:
        attributes.writelines(b"\n/%s diff=filtered" % re.sub(rb"[^\w./-]", b"?", p) for p in paths)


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
