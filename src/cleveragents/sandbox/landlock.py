"""Confinement by Landlock and seccomp, which need no namespaces. `launchers/` enforces it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cleveragents.sandbox.backend import Rules
from cleveragents.sandbox.launching import launcher
from cleveragents.sandbox.paths import entries, real

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


@dataclass(frozen=True)
class Landlock:
    name = "Landlock"
    has_namespaces = has_overlays = False

    def wrap(self, rules: Rules, argv: Sequence[str]) -> list[str]:
        paths = {
            "list": [],
            "read": ["/proc"],  # The kernel hides what is private in other processes.
            "write": [*DEVICES, *(str(real(path)) for path in rules.writable)],
            "write unlisted": ["/dev/shm"],  # Python's locks and PostgreSQL cannot do without.
        }
        masked = set(map(str, rules.masked))
        above_masks = {str(folder) for path in rules.masked for folder in path.parents}
        for path in set(map(real, rules.readable)):
            for right, place in _around_masks(str(path), masked, above_masks):
                paths[right].append(place)
        ports = None if rules.network else list(rules.ports)
        return [*launcher("landlock", (paths, ports, rules.most_threads)), *argv]


def _around_masks(path: str, masked: set[str], above_masks: set[str]) -> Iterator[tuple[str, str]]:
    """Landlock has no exceptions. So a folder with a masked path is granted piece by piece."""
    if path in masked:
        return
    if path not in above_masks:
        yield "read", path
        return
    yield "list", path
    for entry in entries(path):
        if not entry.is_symlink():
            yield from _around_masks(entry.path, masked, above_masks)
