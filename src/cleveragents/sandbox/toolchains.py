"""The system's folders and the person's installed programs, and the credentials among them."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple

from cleveragents.sandbox.paths import entries, is_under, real

SYSTEM = tuple(
    map(
        Path,
        (
            *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/sys"),
            *("/nix/store", "/gnu/store", "/snap", "/var/lib/dpkg", "/var/cache/fontconfig"),
            *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
            *("/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Apple"),
            *("/Applications/Xcode.app", "/private/var/select", "/private/var/db/timezone"),
        ),
    )
)
# Images put projects in the first two, and the rest hold keys.
PRIVATE_IN_SYSTEM = ("/usr/src", "/usr/local/src", "/etc/ssl/private", "/etc/environment")
# Folders under a home that hold programs, each with patterns for the installations in it.
IN_HOME: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((".pyenv", ".rbenv"), ("", "versions/*", "versions/*/envs/*")),
    **dict.fromkeys((".asdf", ".local/share/mise"), ("installs/*/*",)),
    **dict.fromkeys((".local/pipx/venvs", ".local/share/pipx/venvs", ".virtualenvs"), ("*",)),
    **dict.fromkeys((".local/share/uv/python", ".local/share/uv/tools"), ("*",)),
    **dict.fromkeys((".local/share/virtualenvs", ".conda/envs", ".nvm/versions/node"), ("*",)),
    **dict.fromkeys(("miniconda3", "miniforge3", "anaconda3", "micromamba"), ("", "envs/*")),
    ".local/share/fnm": ("node-versions/*/installation",),
    ".volta": ("tools/image/*/*",),
    **dict.fromkeys(
        (
            *(".local/lib", ".local/pipx/shared", ".local/share/pipx/shared", ".rustup"),
            *(".nvm/nvm.sh", ".nvm/alias", ".bun/bin", ".deno/bin", ".sdkman/candidates"),
            *(".tool-versions", ".local/state/mise/trusted-configs", ".local/share/claude"),
        ),
        (),
    ),
}
# Variables that move one of those.
MOVED_BY = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "UV_TOOL_DIR": ".local/share/uv/tools",
    "RUSTUP_HOME": ".rustup",
    "VOLTA_HOME": ".volta",
}
# Variables that name an installation, and ones that list files or folders which programs load.
INSTALLATIONS = (
    *("CONDA_PREFIX", "JAVA_HOME", "GOROOT", "ANDROID_HOME", "DOTNET_ROOT", "CUDA_HOME"),
    *("GEM_HOME", "HOMEBREW_PREFIX"),
)
LOADED = (
    *("LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "CPATH", "LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"),
)
BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
# A folder that has one of these holds an installation and nothing else.
WHOLE_INSTALLATION = ("conda-meta", "Cellar", "lib/jrt-fs.jar", "pkg/tool", "boot", "nvvm")
CREDENTIAL_FILE = re.compile(
    r"\.?(conda|mamba|npm|yarn|pypi|net|gem|env)rc(\..*)?|\.env(\..*)?|.*\.env|pip\.conf|\.git"
    r"|uv(-receipt)?\.toml|pipx_metadata\.json|\.?(credentials|secrets?|auth|tokens?)(\.\w+)?"
)
CREDENTIALS_BELOW = ("conda-meta/state", "etc/conda/activate.d/env_vars.sh", "pkgs/urls.txt")
PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))


class Tools(NamedTuple):
    """Paths to show, as they are named, and the real paths within them to mask."""

    shown: tuple[Path, ...]
    masked: tuple[Path, ...]


def find_tools(home: Path, program_folders: Iterable[str]) -> Tools:
    """Those folders of programs, with what they load, and the usual version managers."""
    named = [*program_folders, os.path.dirname(PYTHON)]
    folders = [Path(name) for name in dict.fromkeys(named) if os.path.isabs(name)]
    wanted = dict.fromkeys(path for folder in folders for path in _programs_in(folder, home))
    shown = list(filter(os.path.exists, wanted))
    prefixes = [p.parent if p.name == "bin" else p for p in shown if p.name not in BESIDE_BIN]
    prefixes += (path for path in shown if path.name == "bin")
    places = [(home / name, name) for name in IN_HOME]
    places += [(path, name) for key, name in MOVED_BY.items() for path in _named_by(key)]
    for place, name in places:
        if os.path.exists(place):
            shown.append(place)
            prefixes += [
                Path(p) for each in IN_HOME[name] for p in glob(f"{escape(str(place))}/{each}")
            ]
    for variable in (*INSTALLATIONS, *LOADED):
        shown += _named_by(variable)
        prefixes += _named_by(variable)
    folders = [real(path) for path in set(prefixes) if os.path.isdir(path)]
    outside = {path for path in folders if not is_under(path, SYSTEM)}
    masked = [path for prefix in outside for path in _credentials_in(prefix)]
    masked += [*_credentials_in(Path("/usr")), *_credentials_in(Path("/usr/local"))]
    masked += [*map(Path, PRIVATE_IN_SYSTEM), *_closed_to_others(Path("/etc"))]
    present = filter(os.path.exists, dict.fromkeys((*SYSTEM, *shown)))
    return Tools(tuple(present), tuple(map(real, filter(os.path.exists, masked))))


def _named_by(variable: str) -> list[Path]:
    return [Path(p) for p in os.environ.get(variable, "").split(os.pathsep) if os.path.isabs(p)]


def _programs_in(folder: Path, home: Path) -> Iterator[Path]:
    if not os.path.isdir(folder):
        return
    for name in dict.fromkeys((folder, real(folder))):
        yield from _installation(name, home)
    for link in _links_out_of(real(folder), os.stat(folder).st_mtime_ns):
        yield link
        target = real(link)
        if "node_modules" in target.parts:
            yield Path(*target.parts[: target.parts.index("node_modules") + 1])
        elif target.parent.name == "bin":
            yield from _installation(target.parent, home)
        elif is_under(target.parent.parent, [Path("/opt")]):
            yield target.parent


@lru_cache(maxsize=256)
def _links_out_of(folder: Path, changed_ns: int) -> tuple[Path, ...]:
    """The links in it that lead to a program outside it and the system's folders."""
    found, known = [], tuple(f"{each}/" for each in (folder, *SYSTEM))
    for entry in entries(folder):
        step = entry.path
        with suppress(OSError):  # It ends at the first step that is no link.
            for _ in range(8 if entry.is_symlink() else 0):
                step = os.path.normpath(os.path.join(os.path.dirname(step), os.readlink(step)))
        if not step.startswith(known) and os.path.isfile(step) and os.access(step, os.X_OK):
            found.append(Path(entry.path))
    return tuple(found)


def _installation(programs: Path, home: Path) -> Iterator[Path]:
    """A folder of programs and what they load. Its parent may be a project, or a home."""
    yield programs
    prefix = programs.parent
    if programs.name == ".bin":
        yield prefix
    elif programs.name != "bin" or prefix == Path("/") or is_under(prefix, SYSTEM):
        return
    elif any(os.path.exists(prefix / sign) for sign in WHOLE_INSTALLATION):
        yield prefix
    else:
        yield from (prefix / name for name in BESIDE_BIN)
        if prefix not in (home, home / ".local", real(home / ".local")):
            yield prefix / "share"
    if os.path.isfile(prefix / "pyvenv.cfg") and os.path.islink(python := programs / "python"):
        yield python
        if (interpreter := real(python).parent) != real(programs):
            yield from _installation(interpreter, home)


def _credentials_in(prefix: Path) -> Iterator[Path]:
    for entry in (*entries(prefix), *entries(prefix / "etc")):
        if CREDENTIAL_FILE.fullmatch(entry.name) and not _is_program(entry):
            yield Path(entry.path)
    yield from (prefix / name for name in CREDENTIALS_BELOW)


def _is_program(entry: os.DirEntry[str]) -> bool:
    return entry.is_file() and os.access(entry, os.X_OK) and not entry.name.startswith(".")


@lru_cache(maxsize=1)
def _closed_to_others(top: Path) -> tuple[Path, ...]:
    """What we can read and not everybody can, two levels deep. For root that is every key."""
    found, folders = [], [top]
    for folder in folders:
        for entry in (each for each in entries(folder) if not each.is_symlink()):
            with suppress(OSError):
                if not entry.stat().st_mode & stat.S_IROTH:
                    found += [Path(entry.path)] if os.access(entry, os.R_OK) else []
                elif entry.is_dir() and folder == top:
                    folders.append(Path(entry.path))
    return tuple(found)
