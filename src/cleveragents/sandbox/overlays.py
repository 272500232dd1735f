"""Mounting a folder so that it takes writes, none of which reach the real one."""

from collections.abc import Sequence
from pathlib import Path


def forgetful(real: Path) -> list[str]:
    """Options for a mount whose writes end with the command."""
    return ["--overlay-src", str(real), "--tmp-overlay", str(real)]


def layered(sources: Sequence[Path], written: Path, target: Path, *, writable: bool) -> list[str]:
    """Options for a mount of those sources, lowest first, with `written` over them."""
    for folder in (written, work := written.with_name("work")):
        folder.mkdir(parents=True, exist_ok=True)
    below = sources if writable else (*sources, written)
    top = ("--overlay", written, work) if writable else ("--ro-overlay",)
    words = (word for folder in below for word in ("--overlay-src", folder))
    return list(map(str, (*words, *top, target)))
