"""The part of a change that a person chose to apply."""

from collections.abc import Iterable

from cleveragents.domain.change import Change, FileChange, is_within, path_text, with_hunks
from cleveragents.domain.errors import UsageError, listed
from cleveragents.domain.operation import Selection
from cleveragents.workspace.patch import hunks


def as_typed(names: Iterable[str], paths: list[str]) -> tuple[str, ...]:
    """A name that is a file on one side of the change and a folder on the other means both."""
    names, known = tuple(names), set(paths)
    folders = {path[:end] for path in paths for end, mark in enumerate(path) if mark == "/"}
    return (*names, *(f"{name}/" for name in names if name in known and name in folders))


def selected(change: Change, selection: Selection) -> Change:
    """A name that is a path of the change selects exactly that path. Any other names a folder."""
    paths = [path_text(file.path) for file in change]
    known = set(paths)
    for wanted in (*selection.only, *selection.hunks):
        if wanted not in known and not any(is_within(path, wanted) for path in paths):
            raise UsageError(
                f"{wanted} is not part of the change.",
                hint=f"It has: {listed(paths)}.",
            )
    files = known.intersection(selection.only).union(selection.hunks)
    folders = set(selection.only) - files
    return [
        _narrowed(file, selection.hunks[path]) if path in selection.hunks else file
        for file, path in zip(change, paths, strict=True)
        if not (files or folders) or path in files or any(is_within(path, name) for name in folders)
    ]


def _narrowed(file: FileChange, numbers: tuple[int, ...]) -> FileChange:
    every = hunks(file)
    if not numbers or not all(0 <= number < len(every) for number in numbers):
        raise UsageError(
            f"{path_text(file.path)} has {len(every)} hunks to choose from, numbered from 0."
        )
    return with_hunks(file, (every[number] for number in sorted(set(numbers))))
