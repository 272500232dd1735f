"""Confinement by bubblewrap: an empty root, with only what the rules allow mounted in it."""

import os
import resource
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from cleveragents.sandbox.backend import Mount, Rules
from cleveragents.sandbox.launching import launcher
from cleveragents.sandbox.paths import is_under, links_on_the_way, real

ISOLATION = (
    *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
    *("--dev", "/dev", "--proc", "/proc"),
)
TMP = Path("/tmp")


class Step(NamedTuple):
    """What is put at one path. `kind` says whose files are then seen there and below."""

    kind: Literal["host", "cache", "own", "empty"]
    options: tuple[str | Path, ...]


@dataclass(frozen=True)
class Bubblewrap:
    """`overlays` says who mounts those: bubblewrap can from 0.11, and before it our launcher."""

    program: str
    overlays: Literal["bubblewrap", "launcher", None]

    name = "bubblewrap"
    has_namespaces = True

    @property
    def has_overlays(self) -> bool:
        return self.overlays is not None

    def wrap(self, rules: Rules, argv: Sequence[str]) -> list[str]:
        line = [self.program, *ISOLATION, *(["--share-net"] if rules.network else [])]
        line += map(str, (*_in_order(self._steps(rules)), "--chdir", rules.start, "--"))
        if prlimit := shutil.which("prlimit", path="/usr/bin:/bin"):
            today, _ = resource.getrlimit(resource.RLIMIT_NPROC)
            line += (
                []
                if 0 <= today <= rules.most_threads
                else [prlimit, f"--nproc={rules.most_threads}"]
            )
        if rules.handover_fd is not None:
            line += launcher("ports", (rules.handover_fd, list(rules.ports)))
        layered = [mount for mount in rules.mounts if mount.below]
        for mount in layered:
            for folder in (mount.source, _work(mount), _merged(mount)):
                folder.mkdir(parents=True, exist_ok=True)
        if layered and self.overlays == "launcher":
            overlays = [
                [str(real(path)) for path in (_merged(each), each.source, _work(each), *each.below)]
                for each in layered
            ]
            line[:0] = launcher("overlays", overlays)
        return [*line, *argv]

    def _steps(self, rules: Rules) -> dict[Path, Step]:
        """Where two want one path, the later wins."""
        steps: dict[Path, Step] = {}
        named = (*rules.readable, *rules.writable, *(p for p, to in rules.links if real(p) == to))
        for link, said in (each for path in named for each in links_on_the_way(path).items()):
            steps[link] = Step("empty", ("--symlink", said, link))
        for path, target in rules.links:
            link = real(path.parent) / path.name
            is_folder = real(path) == target
            steps[target if is_folder else link] = Step(
                "empty", ("--dir", target) if is_folder else ("--symlink", target, link)
            )
        readable = set(map(real, rules.readable))
        steps |= {path: Step("host", ("--ro-bind-try", path, path)) for path in readable}
        for path in (*rules.masked, *(_host_sockets() - readable)):
            options = ("--tmpfs",) if os.path.isdir(path) else ("--ro-bind", os.devnull)
            steps[path] = Step("empty", (*options, path))
        for path in map(real, rules.writable):
            steps[path] = Step("host", ("--bind-try", path, path))
        for mount in rules.mounts:
            steps[mount.target] = Step(
                "cache" if mount.may_be_masked else "own", self._options(mount)
            )
        return steps

    def _options(self, mount: Mount) -> tuple[str | Path, ...]:
        if not mount.below:
            return "--bind" if mount.is_writable else "--ro-bind", mount.source, mount.target
        if self.overlays == "launcher":
            return "--bind", _merged(mount), mount.target
        below = (word for folder in mount.below for word in ("--overlay-src", folder))
        return *below, "--overlay", mount.source, _work(mount), mount.target


def _in_order(steps: dict[Path, Step]) -> Iterator[str | Path]:
    """Each folder before what is in it, less the steps that what is around them makes needless."""
    around: list[tuple[Path, str]] = []
    for path in sorted(steps, key=lambda path: path.parts):
        while around and not is_under(path, [around[-1][0]]):
            around.pop()
        (kind, options), (parent, outer) = steps[path], around[-1] if around else (None, "empty")
        is_mask = kind == "empty" and options[0] in ("--tmpfs", "--ro-bind")
        if parent == TMP and not is_mask:
            # That is the agent's to write, and a mount would follow any link that it left there.
            top, outer = Path(*path.parts[:3]), "empty"
            if top != path or options[0] == "--dir":
                yield from ("--tmpfs", top)
                around.append((top, outer))
        is_needed = outer in ("host", "cache") if is_mask else outer == "empty"
        if (
            is_needed
            or kind in ("own", "cache")
            or (options[0] == "--bind-try" and outer == "host")
        ):
            yield from options
            around.append((path, kind))


def _work(mount: Mount) -> Path:
    return mount.source.with_name("work")


def _merged(mount: Mount) -> Path:
    return mount.source.with_name("merged")


def _host_sockets() -> set[Path]:
    """Every socket file that the host listens on: a read-only mount does not stop `connect`."""
    with open("/proc/net/unix", errors="surrogateescape") as table:
        rows = (line.rstrip("\n").split(maxsplit=7) for line in table)
        names = {row[7] for row in rows if len(row) == 8 and row[7].startswith("/")}
    return {real(Path(name)) for name in names if os.path.exists(name)}
