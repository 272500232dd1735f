"""Finding the person's uncommitted work among the files that a change touches."""

import os
from collections.abc import Sequence

from cleveragents.domain.change import Change, FileChange, Version
from cleveragents.domain.discards import Uncommitted, following_renames
from cleveragents.workspace import blobs, patch
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.listing import by_repository


def uncommitted_in(
    checkout: Checkout, nested: Sequence[bytes], change: Change, head: str | None
) -> list[Uncommitted]:
    """The files that the agent found to be different from their repository's last commit.

    `head` is the one that the agent started from. The person may have committed since.
    """
    by_path = {file.path: file for file in change}
    edited: list[tuple[FileChange, Version | None]] = []
    for top, paths in by_repository(nested, by_path).items():
        repository = Checkout(checkout.root / os.fsdecode(top)) if top else checkout
        files = {path: by_path[top + path] for path in paths}
        edited += _edited(repository, files, head if head and not top else "HEAD")
    followed = following_renames([file for file, _ in edited], change)
    edited = [(file, old) for file, (_, old) in zip(followed, edited, strict=True)]
    sides = [FileChange(f.path, old, new) for f, old in edited for new in (f.before, f.after)]
    hunks = patch.bare_hunks(sides)
    return [Uncommitted(*pair, *hunks[2 * n : 2 * n + 2]) for n, pair in enumerate(edited)]


def _edited(
    repository: Checkout, files: dict[bytes, FileChange], commit: str
) -> list[tuple[FileChange, Version | None]]:
    """Each file that had been edited, with its committed version."""
    stored = blobs.committed(repository.git, files, commit)

    def as_stored(version: Version | None) -> blobs.Blob | None:
        return blobs.of_version(repository, version) if version else None

    # Only a file that is not byte for byte what git stores needs a closer look.
    unlike = [path for path, file in files.items() if as_stored(file.before) != stored.get(path)]
    old = blobs.checked_out(repository, {path: stored[path] for path in unlike if path in stored})
    return [
        (files[path], old.get(path))
        for path in unlike
        if as_stored(files[path].before) != as_stored(old.get(path))
    ]
