"""What a sandbox is built from."""

import hashlib
import os
from pathlib import Path

from msgspec import Struct


class Layout(Struct, frozen=True, kw_only=True):
    """A workspace, and the checkout that it stands in for. Names are relative to both.

    `dependencies` are the folders of packages. `sources` has each folder that is not in the tree,
    with the real folders that it is made of, lowest first. What is written to one, or to a tool's
    cache, goes under `layer`. `earlier_caches` are the `caches` of earlier workspaces, lowest
    first. `borrowed` pairs each object folder of the project with the path at which the
    workspace's repository looks for it.
    """

    tree: Path
    checkout: Path
    scratch: Path
    layer: Path
    folder: str = "."
    dependencies: tuple[str, ...] = ()
    sources: dict[str, tuple[Path, ...]] = {}
    earlier_caches: tuple[Path, ...] = ()
    borrowed: tuple[tuple[Path, Path], ...] = ()
    hidden: tuple[Path, ...] = ()
    mounts: tuple[Path, ...] = ()
    git_config: bytes = b""

    @property
    def caches(self) -> Path:
        return self.layer / "caches"

    @property
    def stand_ins(self) -> Path:
        """Has a file or link for each path of which a command does not get the real one.

        It is made when a command needs it, and commands can write there.
        """
        return self.layer / "stand-ins"

    def written_to(self, name: str) -> Path:
        """Where the writes to one of the `sources` are kept."""
        return written_under(self.layer, name)


def written_under(layer: Path, name: str | Path) -> Path:
    return layer / hashlib.sha256(os.fsencode(name)).hexdigest()[:16] / "written"


class Access(Struct, frozen=True, kw_only=True):
    """What one command gets beyond the workspace. Its `mounts` are writable.

    `network` is all of it, and `endpoints` are entries as in a `network` list.
    """

    network: bool = False
    endpoints: tuple[str, ...] = ()
    env: dict[str, str] = {}
    mounts: tuple[Path, ...] = ()
    readonly_mounts: tuple[Path, ...] = ()
