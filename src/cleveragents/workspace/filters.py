"""Content filters, which a workspace's git lacks: they may need a key that the agent must not have.

Without them, git would check a filtered file out in the form in which it is stored.
"""

from pathlib import Path

from cleveragents.domain.change import Change, FileChange, Version
from cleveragents.workspace import blobs
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.git import NO_CONFIG, Git, joined

FILTERED = (".", ":(exclude,attr:!filter)", ":(exclude,attr:-filter)", ":(exclude,attr:filter=lfs)")


def stand_in_for_filters(checkout: Checkout, tree: Path) -> None:
    """Make the workspace's git read filtered files in HEAD and the index as the person does."""
    paths = set(checkout.git.records("ls-files", "-z", "--", *FILTERED))
    own = Git(tree, NO_CONFIG)
    staged = {
        path: blob for path, blob in blobs.entries(checkout.git, paths).items() if path in paths
    }
    last = blobs.committed(checkout.git, paths)
    replacements, stream = {}, []
    for stored in (staged, dict(last.items() - staged.items())):
        for path, version in blobs.checked_out(checkout, stored).items():
            if version and (blob := blobs.of_version(checkout, version)).id != stored[path].id:
                replacements[stored[path].id] = blob.id
                stream.append(b"blob\ndata %d\n%s\n" % (len(version.content), version.content))
    own("fast-import", "--quiet", stdin=b"".join(stream))
    refs = (b"%s refs/replace/%s\n" % (new, old) for old, new in replacements.items())
    with open(tree / ".git/packed-refs", "ab") as packed:
        packed.writelines(refs)


def as_checked_out(checkout: Checkout, change: Change) -> Change:
    """The change, with any file that the agent took from history put through its filter."""
    written = {file.path: file.after for file in change if file.after and not file.after.is_link}
    fields = checkout.git.records("check-attr", "-z", "--stdin", "filter", stdin=joined(written))
    stored = {
        path: blobs.of_version(checkout, written[path])
        for path, name in zip(fields[::3], fields[2::3], strict=True)
        if name not in (b"unspecified", b"unset", b"lfs")
    }
    asked = b"".join(blob.id + b"\n" for blob in stored.values())
    known = checkout.git("cat-file", "--batch-check=%(objectname)", stdin=asked).splitlines()
    seen = blobs.checked_out(checkout, {p: blob for p, blob in stored.items() if blob.id in known})
    mended = (
        FileChange(file.path, file.before, Version(written[file.path].mode, version.content))
        if (version := seen.get(file.path))
        else file
        for file in change
    )
    return [file for file in mended if file.before != file.after]
