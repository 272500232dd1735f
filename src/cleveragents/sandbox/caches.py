"""The caches of the person's package managers, which a plan reads and adds to in private."""

import base64
import hashlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cleveragents.sandbox.layout import Layout, written_under
from cleveragents.sandbox.paths import entries, is_under

LARGEST_COPIED_BYTES = 1 << 16
PYTHON, NODE = ("pyproject.toml", "setup.py", "requirements.txt"), ("package.json",)
PNPM, POETRY = "$PNPM_HOME $DATA/pnpm", "$POETRY_CACHE_DIR $CACHE/pypoetry"
GRADLE = ("gradlew", "build.gradle", "build.gradle.kts")


class Kind(NamedTuple):
    """A cache at the first of its `places` that is set, for a project with one of the `signs`.

    Where it cannot be put under an overlay, a plan's own has links to what lies `depth` levels
    down in it. At 0 it starts empty, which costs only a download.
    """

    places: str
    signs: tuple[str, ...]
    depth: int = 0


KINDS = (
    Kind("$UV_CACHE_DIR $XDG_CACHE_HOME/uv ~/.cache/uv", PYTHON),
    Kind("$PIP_CACHE_DIR $CACHE/pip", PYTHON),
    Kind(POETRY, ("poetry.lock",)),
    Kind(
        "$PRE_COMMIT_HOME $XDG_CACHE_HOME/pre-commit ~/.cache/pre-commit",
        (".pre-commit-config.yaml",),
        1,
    ),
    Kind("$PLAYWRIGHT_BROWSERS_PATH $CACHE/ms-playwright", (*NODE, *PYTHON), 1),
    Kind("$CYPRESS_CACHE_FOLDER $CACHE/Cypress", NODE, 1),
    Kind("$PUPPETEER_CACHE_DIR ~/.cache/puppeteer", NODE, 2),
    Kind("$npm_config_cache/_cacache ~/.npm/_cacache", NODE),
    Kind("$npm_config_cache/_npx ~/.npm/_npx", NODE, 1),
    Kind(PNPM, ("pnpm-lock.yaml",), 1),
    Kind("$CACHE/pnpm", ("pnpm-lock.yaml",)),
    Kind("$COREPACK_HOME $XDG_CACHE_HOME/node/corepack ~/.cache/node/corepack", NODE, 3),
    Kind("$CACHE/node-gyp", NODE, 1),
    Kind("$CACHE/yarn", ("yarn.lock",), 2),
    Kind("$YARN_GLOBAL_FOLDER $XDG_DATA_HOME/yarn/berry ~/.yarn/berry", ("yarn.lock",), 2),
    Kind("~/.bun/install", ("bun.lock",), 2),
    Kind("$CARGO_HOME/registry ~/.cargo/registry", ("Cargo.toml",), 3),
    Kind("$CARGO_HOME/git ~/.cargo/git", ("Cargo.toml",), 2),
    Kind("$GOMODCACHE $GOPATH/pkg/mod ~/go/pkg/mod", ("go.mod",), 3),
    Kind("$GOCACHE $CACHE/go-build", ("go.mod",)),
    Kind("~/.m2/repository", ("pom.xml", *GRADLE), 3),
    Kind("~/.m2/wrapper", ("mvnw",), 2),
    Kind("$GRADLE_USER_HOME/caches ~/.gradle/caches", GRADLE),
    Kind("$GRADLE_USER_HOME/wrapper ~/.gradle/wrapper", GRADLE, 4),
    Kind("$GRADLE_USER_HOME/jdks ~/.gradle/jdks", GRADLE, 1),
    Kind("$CCACHE_DIR $CACHE/ccache", ()),
)
_FIRST_WORDS = (place.split("/")[0] for kind in KINDS for place in kind.places.split())
# The variables that say where a cache is.
VARIABLES = tuple(
    {word[1:] for word in _FIRST_WORDS if word[0] == "$"} - {"CACHE", "DATA"} | {"XDG_CONFIG_HOME"}
)


class Cache(NamedTuple):
    """It is at `path` for the person. A plan sees `below`, lowest first, and writes to `own`."""

    path: Path
    below: list[Path]
    own: Path
    depth: int


def find_caches(layout: Layout, home: Path, *, only_called_for: bool) -> Iterator[Cache]:
    """Those that the project's files call for, and any others that the person has."""
    folders = {Path(), Path(layout.folder), *(Path(name).parent for name in layout.dependencies)}
    folders |= {Path(entry.name) for entry in entries(layout.checkout)[:200] if entry.is_dir()}
    names = {entry.name for folder in folders for entry in entries(layout.checkout / folder)}
    places = {locate(kind.places, home): kind for kind in KINDS}
    environment = None if only_called_for else outside_environment(layout.checkout)
    if environment and not is_under(environment, places):
        places[environment] = Kind("", PYTHON)
    for path, kind in places.items():
        earlier = [written_under(layer, path) for layer in layout.earlier_caches]
        below = list(filter(os.path.isdir, (path, *earlier)))
        if not names.isdisjoint(kind.signs) or (below and not only_called_for):
            yield Cache(path, below, written_under(layout.caches, path), kind.depth)


def outside_environment(project: Path) -> Path | None:
    """The virtual environment of a Python project, if that lies outside it."""
    active = _folder("VIRTUAL_ENV")
    if not (active and (active / "pyvenv.cfg").is_file()):
        return _poetry_environment(project)
    is_python = any((project / name).exists() for name in PYTHON)
    return active if is_python and not active.resolve().is_relative_to(project) else None


def _poetry_environment(project: Path) -> Path | None:
    """The latest that Poetry keeps for a project. It names them by a hash of the project's path."""
    if not (project / "poetry.lock").exists():
        return None
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(project)).digest()).decode()[:8]
    found = locate(POETRY, Path.home()).glob(f"virtualenvs/*-{digest}-py*")
    return max(found, key=os.path.getmtime, default=None)


def pnpm_locks() -> Iterator[Path]:
    """pnpm takes its locks in these folders, whatever TMPDIR says."""
    for name in ("dir", "store-operation"):
        folder = Path(f"/tmp/pnpm-{name}-locks-{os.getuid()}")
        with suppress(OSError):
            folder.mkdir(mode=0o700)
        if not folder.is_symlink():
            yield folder


def locate(places: str, home: Path) -> Path:
    """The first of some places, each starting from `~` or a variable, that can be worked out."""
    is_mac = sys.platform == "darwin"
    usual = {
        "~": home,
        "$CACHE": _folder("XDG_CACHE_HOME") or home / ("Library/Caches" if is_mac else ".cache"),
        "$DATA": _folder("XDG_DATA_HOME") or home / ("Library" if is_mac else ".local/share"),
        "$CONFIG": _folder("XDG_CONFIG_HOME") or home / ".config",
    }
    split = (place.partition("/") for place in places.split())
    tops = ((usual.get(top) or _folder(top[1:]), rest) for top, _, rest in split)
    return next(top / rest for top, rest in tops if top)


def _folder(variable: str) -> Path | None:
    value = os.environ.get(variable, "").partition(os.pathsep)[0]
    return Path(value) if os.path.isabs(value) else None


def fill_with_links(own: Path, below: Sequence[Path], depth: int) -> None:
    """Make a new folder that has what those have. Small files are copied, for locks and indexes."""
    own.mkdir(parents=True)
    found = [entry for folder in below for entry in entries(folder)] if depth else []
    folders: dict[str, list[Path]] = {}
    for entry in found:
        if depth > 1 and entry.is_dir(follow_symlinks=False):
            folders.setdefault(entry.name, []).append(Path(entry.path))
    for name, entry in {entry.name: entry for entry in found}.items():
        if name in folders:
            fill_with_links(own / name, folders[name], depth - 1)
        elif name == "store":  # pnpm must be able to write to its own.
            continue
        elif _is_state(entry):
            shutil.copy2(entry, own / name)
        else:
            (own / name).symlink_to(entry.path)


def _is_state(entry: os.DirEntry[str]) -> bool:
    is_file = entry.is_file(follow_symlinks=False) and not entry.name.endswith((".crate", ".zip"))
    return is_file and entry.stat().st_size < LARGEST_COPIED_BYTES
