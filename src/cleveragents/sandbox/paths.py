"""Arithmetic on the paths of an allow-list."""

import os
from collections.abc import Iterable
from pathlib import Path

MOST_LINKS = 40


def is_under(path: Path, folders: Iterable[Path]) -> bool:
    text = f"{path}/"
    return any(text.startswith(f"{folder}/") for folder in folders)


def outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(set(paths), key=lambda path: path.parts):
        if not is_under(path, kept[-1:]):
            kept.append(path)
    return kept


def real(path: Path) -> Path:
    """Where it leads. Linux can say so at once, where `realpath` asks about each part."""
    try:
        handle = os.open(path, os.O_PATH)
    except (AttributeError, OSError):
        return Path(os.path.realpath(path))
    try:
        name = os.readlink(f"/proc/self/fd/{handle}")
    finally:
        os.close(handle)
    return path if name == str(path) else Path(name)


def links_on_the_way(path: Path) -> dict[Path, Path]:
    """Each link that is followed to reach a path, where it really is, with what it says."""
    links: dict[Path, Path] = {}
    if real(path) is path:
        return links
    here, ahead, followed = "/", list(path.parts[1:]), 0
    while ahead and followed < MOST_LINKS:
        step = os.path.normpath(os.path.join(here, ahead.pop(0)))
        try:
            links[Path(step)] = said = Path(os.readlink(step))
        except OSError:
            here = step
        else:
            ahead[:0], followed = said.parts, followed + 1
    return links


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """What is in a folder. One that is missing or closed to us has nothing."""
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError:
        return []
