"""The peers, at pinned versions, installed from their registries into one reusable folder.

Python peers get an environment each, and need `uv`. The others share `npm/`, and need `npm`.
`bin/` in that folder comes first on the PATH, for a `node` or an `rg` that the machine lacks.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

from harness import DISK, require, run

PYTHON = {
    "aider": ["aider-chat==0.86.2"],
    "mini": ["mini-swe-agent==2.4.6"],
    "langgraph": ["langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.2.0", "dbos==3.9.0"],
}
NPM = {"opencode": "opencode-ai@1.19.5", "codex": "@openai/codex@0.177.4"}


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--peers",
        metavar="DIR",
        type=lambda name: Path(name).resolve(),
        default=Path(DISK, f"cleveragents-peers-{os.getuid()}"),
        help="where the peers are, or will be installed (default: %(default)s)",
    )


def provide(folder: Path, *programs: str) -> None:
    """Put each program on the PATH. One that is there already is used, whatever its version."""
    os.environ["PATH"] = os.pathsep.join([str(folder / "bin"), os.environ["PATH"]])
    for program in programs:
        if not shutil.which(program):
            _link(folder, program)


def python(folder: Path, name: str) -> Path:
    """The interpreter of a Python peer's environment."""
    interpreter, complete = folder / name / "bin/python", folder / name / "installed"
    if not complete.exists():
        _announce(PYTHON[name], folder, "uv")
        # The same interpreter as ours, but outside this project, whose settings uv would read.
        run("uv", "venv", "--allow-existing", "--python", sys.executable, name, cwd=folder)
        run("uv", "pip", "install", "--compile-bytecode", "-p", name, *PYTHON[name], cwd=folder)
        complete.touch()
    return interpreter


def _link(folder: Path, program: str) -> None:
    if program in NPM:
        _announce([NPM[program]], folder, "npm")
        run("npm", "install", "--save-exact", "--prefix", folder / "npm", NPM[program])
        installed = folder / "npm/node_modules/.bin" / program
    else:
        installed = python(folder, program).with_name(program)
    (folder / "bin" / program).symlink_to(Path("..", installed.relative_to(folder)))


def _announce(packages: list[str], folder: Path, installer: str) -> None:
    require(shutil.which(installer), f"installing {packages[0]} needs `{installer}` on the PATH")
    print(f"Installing {' '.join(packages)} in {folder}", file=sys.stderr)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "bin").mkdir(exist_ok=True)
