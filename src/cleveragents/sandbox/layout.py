"""What a sandbox is built from."""

from pathlib import Path

from msgspec import Struct


class Layout(Struct, frozen=True, kw_only=True):
    """A workspace, and the checkout that it stands in for.

    `dependencies` and `folder` are relative to both. `borrowed` pairs each object folder of the
    project with the path at which the workspace's repository looks for it. The `layers` hold
    what was written to dependency folders, oldest first, and the last takes new writes.
    """

    tree: Path
    checkout: Path
    scratch: Path
    folder: str = "."
    dependencies: tuple[str, ...] = ()
    layers: tuple[Path, ...] = ()
    borrowed: tuple[tuple[Path, Path], ...] = ()
    hidden: tuple[Path, ...] = ()
    mounts: tuple[Path, ...] = ()


class Access(Struct, frozen=True, kw_only=True):
    """What one command gets beyond the workspace. Its `mounts` are writable."""

    network: bool = False
    env: dict[str, str] = {}
    mounts: tuple[Path, ...] = ()
    readonly_mounts: tuple[Path, ...] = ()
