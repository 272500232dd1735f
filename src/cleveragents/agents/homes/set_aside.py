"""Keeping a project's settings from an agent that has no switch to ignore them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

from cleveragents.agents.homes.launch import Launch
from cleveragents.workspace import files


@contextmanager
def set_aside(launch: Launch) -> Iterator[None]:
    """Move the launch's paths out of the workspace for this block. No model may act within it."""
    if not (launch.job.home and launch.set_aside):
        yield
        return
    tree, shelf = launch.job.sandbox.layout.tree.resolve(), launch.job.home / "set-aside"
    shelf.mkdir(exist_ok=True)
    _put_back(shelf, tree)  # A runner that was killed may have left some.
    try:
        for name in launch.set_aside:
            if _is_in(tree, tree / name) and os.path.lexists(tree / name):
                (tree / name).rename(shelf / quote(str(name), safe=""))
        yield
    finally:
        _put_back(shelf, tree)


def _put_back(shelf: Path, tree: Path) -> None:
    for path in shelf.iterdir():
        place = tree / unquote(path.name)
        if _is_in(tree, place) and not os.path.lexists(place):
            path.rename(place)
        files.remove(path)


def _is_in(tree: Path, path: Path) -> bool:
    return path.parent.is_dir() and path.parent.resolve().is_relative_to(tree)
