"""Mounting a dependency folder so that it takes writes, none of which reach the real one."""

from collections.abc import Sequence
from pathlib import Path


def forgetful(real: Path) -> list[str]:
    """Options for a mount whose writes end with the command."""
    return ["--overlay-src", str(real), "--tmp-overlay", str(real)]


def layered(real: Path, layers: Sequence[Path], *, writable: bool) -> list[str]:
    """Options for a mount with those layers over `real`. The last one keeps any writes."""
    written, work = [layer / "written" for layer in layers], layers[-1] / "work"
    for folder in (*written, work):
        folder.mkdir(parents=True, exist_ok=True)
    below = (real, *(written[:-1] if writable else written))
    top = ("--overlay", written[-1], work) if writable else ("--ro-overlay",)
    sources = (word for folder in below for word in ("--overlay-src", folder))
    return list(map(str, (*sources, *top, real)))
