"""The programs that a person has installed in places which the sandbox otherwise hides."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

# Folders under a home that hold programs and downloaded packages, and no credentials.
IN_HOME = (
    *(".pyenv", ".local/lib", ".local/pipx", ".local/share/pipx"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/virtualenvs"),
    *(".cache/pypoetry/virtualenvs", "miniconda3", "miniforge3", "anaconda3"),
    *(".nvm", ".volta", ".bun", ".deno/bin", ".local/share/fnm", ".local/share/pnpm"),
    *(".cache/node/corepack", ".local/share/claude"),
    *(".rustup", ".cargo/registry", ".cargo/git", "go/pkg/mod", ".m2/repository"),
    *(".asdf", ".tool-versions", ".local/share/mise", ".rbenv", ".sdkman"),
)
BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")


def toolchain_paths(search_path: str, homes: Iterable[Path]) -> Iterator[Path]:
    """Each folder on the PATH with what its programs load, and the usual version managers."""
    for home in homes:
        yield from (home / name for name in IN_HOME)
    entries = [*search_path.split(os.pathsep), os.path.dirname(sys.executable)]
    named = [entry for entry in entries if os.path.isabs(entry)]
    for entry in dict.fromkeys([*named, *map(os.path.realpath, named)]):
        yield from _installation(Path(entry))


def _installation(programs: Path) -> Iterator[Path]:
    yield programs
    if programs.name == ".bin":
        yield programs.parent
    elif programs.name == "bin":
        yield from (programs.parent / name for name in BESIDE_BIN)
        if os.path.isfile(programs.parent / "pyvenv.cfg"):
            interpreter = (programs / "python").resolve().parent
            if interpreter != programs.resolve():
                yield from _installation(interpreter)
