"""Confinement by bubblewrap: the host is read-only, and its private parts are not there at all."""

import os
import pwd
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from cleveragents.sandbox import overlays
from cleveragents.sandbox.layout import Access, Layout
from cleveragents.sandbox.toolchains import toolchain_paths

ISOLATION = (
    *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
PRIVATE_FOLDERS = ("/home", "/root", "/run", "/mnt", "/media", "/etc/ssh", "/etc/ssl/private")
PRIVATE_FILES = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-")
TMP = Path("/tmp")


class Support(NamedTuple):
    """What this machine's bubblewrap was seen to do. `problem` is None if it confines."""

    program: str = ""
    problem: str | None = None
    overlays: bool = False


@cache
def probe(search_path: str) -> Support:
    """Try bubblewrap once. It counts as working only if it runs a command and refuses a write."""
    program = shutil.which("bwrap", path=search_path)
    if program is None:
        return Support(problem="bubblewrap (`bwrap`) is not installed")
    with tempfile.TemporaryDirectory() as folder:
        target, lower = Path(folder, "written"), Path(folder, "lower")
        lower.mkdir()
        attempt = ("/bin/sh", "-c", 'echo ran; echo > "$0"', str(target))
        for overlay in (overlays.forgetful(lower), []):
            tried = subprocess.run(
                [program, *ISOLATION, *overlay, *attempt],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            if target.exists():
                return Support(problem="bubblewrap let a forbidden write through")
            if tried.stdout == "ran\n":
                return Support(program, overlays=bool(overlay))
    return Support(problem=f"bubblewrap cannot start here ({tried.stderr.strip()})")


def wrap(
    support: Support, layout: Layout, access: Access, *, search_path: str, writable: bool
) -> list[str]:
    """The command line that puts a program in the workspace, seen at the checkout's own path."""
    links = _homes()
    homes = list(dict.fromkeys(links.values()))

    def real(path: Path) -> Path:
        """Mounts are made where a home really is, which its name may only link to."""
        named = next((name for name in links if _under(path, [name])), None)
        return links[named] / path.relative_to(named) if named else path

    private = _outermost(
        path.resolve() for path in (*map(Path, PRIVATE_FOLDERS), *homes) if os.path.isdir(path)
    )
    unseen = [TMP, *private]
    tools = [
        path
        for path in map(real, filter(os.path.exists, toolchain_paths(search_path, homes)))
        if _under(path, unseen) and path not in (*unseen, *homes)
    ]
    shown = _outermost([*tools, *filter(os.path.exists, layout.mounts)])
    shown = [path for path in shown if not path.is_relative_to(layout.checkout)]
    if access.network:
        shown += [path for path in [Path("/etc/resolv.conf").resolve()] if _under(path, unseen)]
    borrowed = [seen for _, seen in layout.borrowed]
    granted = sorted({*access.mounts, *access.readonly_mounts})  # A folder before what is in it.
    targets = [layout.checkout, *links, *homes, *shown, *granted, *layout.hidden, *borrowed]

    argv = [support.program, *ISOLATION, *(["--share-net"] if access.network else [])]
    argv += ["--bind", str(layout.scratch), str(TMP)]
    for folder in _outermost([*private, *_tops_in_tmp(targets)]):
        argv += ["--tmpfs", str(folder)]
    for home in homes:
        argv += ["--dir", str(home)]
    for name, home in links.items():
        if (link := name.parent.resolve() / name.name) != home and _under(link, unseen):
            argv += ["--symlink", str(home), str(link)]
    for path in shown:
        argv += ["--ro-bind-try", str(path), str(path)]
    for path in granted:
        argv += [
            "--bind-try" if path in access.mounts else "--ro-bind-try",
            str(path),
            str(real(path)),
        ]
    for path in _outermost(path for path in layout.hidden if path.is_dir()):
        argv += ["--tmpfs", str(path)]
    for file in (*PRIVATE_FILES, *_host_sockets()):
        path = Path(file).resolve()
        exposed = _under(path, shown) or not _under(path, [*unseen, *layout.hidden])
        if exposed and os.path.exists(path):
            argv += ["--ro-bind", os.devnull, str(path)]
    argv += _workspace(support, layout, writable)
    return [*argv, "--chdir", str(layout.checkout / layout.folder), "--"]


def lost_a_socket(argv: Sequence[str], output: str) -> bool:
    """Whether bubblewrap gave up because a socket of the host's went away before it was masked."""
    said = re.fullmatch(r"bwrap: Can't [^/\n]*(/[^\n]*): [^:\n]*\n", output)
    return bool(said and (os.devnull, said[1]) in pairwise(argv))


def _workspace(support: Support, layout: Layout, writable: bool) -> Iterator[str]:
    yield from ("--bind" if writable else "--ro-bind", str(layout.tree), str(layout.checkout))
    for real, seen in layout.borrowed:
        yield from ("--ro-bind", str(real), str(seen))
    for name, sources in layout.sources.items():
        real, mount_point = layout.checkout / name, layout.tree / name
        # An agent may have put a link where the folder goes; bubblewrap would follow it.
        is_safe = mount_point.resolve() == mount_point and mount_point.parent.is_dir()
        if is_safe and all(source.is_dir() for source in sources):
            mount_point.mkdir(exist_ok=True)
            if layout.layer and keeps_layers(support, layout.tree.parent):
                written = layout.written_to(name)
                yield from overlays.layered(sources, written, real, writable=writable)
            elif support.overlays and writable:
                yield from overlays.forgetful(real)
            else:
                yield from ("--ro-bind", str(real), str(real))


@cache
def keeps_layers(support: Support, folder: Path) -> bool:
    """Whether the disk under that folder can hold an overlay's writes, as a container's cannot."""
    if not support.overlays:
        return False
    trial = folder / "layer-trial"
    (lower := trial / "lower").mkdir(parents=True, exist_ok=True)
    mount = overlays.layered([lower], trial / "written", lower, writable=True)
    tried = subprocess.run([support.program, *ISOLATION, *mount, "true"], capture_output=True)
    return tried.returncode == 0


def _homes() -> dict[Path, Path]:
    """The home that HOME names and the account's own, each with where it really is."""
    homes = [Path.home()]
    with suppress(KeyError):  # A container may run as a user that has no entry.
        homes.append(Path(pwd.getpwuid(os.getuid()).pw_dir))
    return {home: home.resolve() for home in homes if os.path.isdir(home) and home != Path("/")}


def _tops_in_tmp(paths: Iterable[Path]) -> Iterator[Path]:
    """The sandbox's /tmp is the agent's to write, so mount points in it go on a fresh tmpfs."""
    return (
        Path(*path.parts[:3]) for path in paths if TMP in path.parents and not _is_top_file(path)
    )


def _is_top_file(path: Path) -> bool:
    return path.parent == TMP and path.is_file()


def _host_sockets() -> set[str]:
    """Every socket file that the host listens on: a read-only mount does not stop `connect`."""
    with open("/proc/net/unix", errors="surrogateescape") as table:
        rows = (line.rstrip("\n").split(maxsplit=7) for line in table)
        return {row[7] for row in rows if len(row) == 8 and row[7].startswith("/")}


def _under(path: Path, folders: Iterable[Path]) -> bool:
    text = f"{path}/"
    return any(text.startswith(f"{folder}/") for folder in folders)


def _outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(set(paths)):
        if not _under(path, kept[-1:]):
            kept.append(path)
    return kept
