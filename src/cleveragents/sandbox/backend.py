"""What every way of confining a command is given, and what it declares."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol


class Mount(NamedTuple):
    """Real folders seen at another path. With `below`, those lie under `source` in an overlay."""

    source: Path
    target: Path
    below: Sequence[Path] = ()
    is_writable: bool = True
    may_be_masked: bool = False


class Rules(NamedTuple):
    """All that a command may touch. `masked` paths are exceptions within the `readable`.

    Without the whole `network`, it connects only to its own servers and to `ports` on loopback.
    A back end with namespaces listens on those inside, and sends each socket to `handover_fd`.
    Only such a back end is given `mounts` and `links`.
    """

    start: Path
    readable: Sequence[Path]
    writable: Sequence[Path]
    masked: Sequence[Path] = ()
    mounts: Sequence[Mount] = ()
    links: Sequence[tuple[Path, Path]] = ()
    network: bool = False
    ports: Sequence[int] = ()
    handover_fd: int | None = None
    most_threads: int = 1 << 20


class Backend(Protocol):
    """With namespaces, a command has its own paths, loopback and processes."""

    @property
    def name(self) -> str: ...

    @property
    def has_namespaces(self) -> bool: ...

    @property
    def has_overlays(self) -> bool: ...

    def wrap(self, rules: Rules, argv: Sequence[str]) -> list[str]:
        """The command line that runs `argv` under those rules."""
