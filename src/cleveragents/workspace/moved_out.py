"""Keeping a project's settings from an agent that has no switch to ignore them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

from cleveragents.workspace import files

SHELF = "moved-out"


@contextmanager
def moved_out(layer: Path, tree: Path, names: Sequence[Path]) -> Iterator[None]:
    """Move those paths out of a workspace's tree for this block. No model may act within it."""
    put_back(layer, tree)
    try:
        for name in (each for each in names if _is_in(tree, tree / each)):
            if os.path.lexists(tree / name):
                (layer / SHELF).mkdir(parents=True, exist_ok=True)
                (tree / name).rename(layer / SHELF / quote(str(name), safe=""))
        yield
    finally:
        put_back(layer, tree)


def put_back(layer: Path, tree: Path) -> None:
    """A runner that was killed may have left some, so this comes before any capture too."""
    for path in sorted(layer.glob(f"{SHELF}/*")):
        place = tree / unquote(path.name)
        if _is_in(tree, place) and not os.path.lexists(place):
            path.rename(place)
        files.remove(path)


def _is_in(tree: Path, path: Path) -> bool:
    return path.parent.is_dir() and path.parent.resolve().is_relative_to(tree.resolve())
