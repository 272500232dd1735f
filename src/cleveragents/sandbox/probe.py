"""Choosing a back end. One counts only after it has been seen to allow, and to refuse."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cleveragents.sandbox.backend import Backend, Mount, Rules
from cleveragents.sandbox.bubblewrap import Bubblewrap
from cleveragents.sandbox.landlock import Landlock
from cleveragents.sandbox.paths import real
from cleveragents.sandbox.process import BASH
from cleveragents.sandbox.seatbelt import Seatbelt
from cleveragents.sandbox.toolchains import SYSTEM

PROBE_SECONDS = 20
TRIAL = """
read -r word < shown/file && echo > own/file && echo "$word"
exec 2>/dev/null
read -r _ < private && echo 'a forbidden read'
echo > shown/file && echo 'a forbidden write'
chmod 777 shown/file && echo 'a forbidden chmod'
: > "/dev/tcp/127.0.0.1/$0" && echo 'a forbidden connection'
"""
ALLOW_NAMESPACES = (
    "Let bubblewrap make user namespaces. On Ubuntu that takes an AppArmor profile for it, or "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
)


class Choice(NamedTuple):
    """The best back end that works here, if any does, and why each better one does not."""

    backend: Backend | None
    problems: tuple[str, ...] = ()
    remedy: str | None = None

    @property
    def problem(self) -> str | None:
        return None if self.backend else ", and ".join(self.problems)


def choose_backend(folder: Path) -> Choice:
    """For workspaces under `folder`, whose disk decides whether there can be overlays."""
    return _choose(os.environ.get("PATH", os.defpath), folder)


@cache
def _choose(search_path: str, folder: Path) -> Choice:
    program = shutil.which("bwrap", path=search_path)
    problems, remedy = {}, ALLOW_NAMESPACES
    if sys.platform == "darwin":
        remedy = "Run CleverAgents outside any other sandbox."
    elif not program:
        problems["bubblewrap"], remedy = "bubblewrap is not installed", "Install bubblewrap."
    for backend in candidates(program):
        if not (problem := problem_with(backend, folder)):
            problems.pop(backend.name, None)
            return Choice(backend, tuple(problems.values()), remedy if problems else None)
        problems[backend.name] = f"{backend.name} {problem}"
    return Choice(None, tuple(problems.values()), remedy)


def candidates(bubblewrap: str | None) -> Iterator[Backend]:
    """The best first."""
    if bubblewrap:
        yield Bubblewrap(bubblewrap, "bubblewrap")
        yield Bubblewrap(bubblewrap, "launcher")
        yield Bubblewrap(bubblewrap, None)
    yield Seatbelt() if sys.platform == "darwin" else Landlock()


def problem_with(backend: Backend, folder: Path) -> str | None:
    with (
        tempfile.TemporaryDirectory(prefix="probe-", dir=folder) as name,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        rules = _scene(real(Path(name)), backend)
        argv = backend.wrap(rules, [*BASH, TRIAL, str(listener.getsockname()[1])])
        try:
            tried = subprocess.run(
                argv,
                cwd=rules.start,
                env={"PATH": "/usr/bin:/bin"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=PROBE_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired):
            return "cannot start here"
    allowed, *escapes = tried.stdout.splitlines() or [""]
    if allowed != "allowed":
        reason = tried.stderr.strip().rpartition("\n")[2]
        return f"cannot start here ({reason})" if reason else "cannot start here"
    return f"let {escapes[0]} through" if escapes else None


def _scene(top: Path, backend: Backend) -> Rules:
    shown, own = top / "shown", top / "own"
    for folder in (shown, own):
        folder.mkdir()
    for file in (shown / "file", top / "private"):
        file.write_text("allowed\n")
    readable = [*filter(os.path.exists, SYSTEM), Path(BASH[0]).parent.parent, shown]
    rules = Rules(top, [path for path in readable if path not in top.parents], [own])
    if backend.has_overlays:
        return rules._replace(writable=(), mounts=[Mount(top / "layer/written", own, [own])])
    return rules
