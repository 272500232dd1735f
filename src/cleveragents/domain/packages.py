"""Which files decide what is installed, and the usual command that installs it."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from fnmatch import translate
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from cleveragents.domain.products import SCHEMAS
from cleveragents.domain.review_rules import MANIFESTS
from cleveragents.domain.testfiles import is_test

_PIP = "$(python -m pip -V >/dev/null 2>&1 && echo python -m || echo uv) pip install"
_NODE = {
    "pnpm-lock.yaml": "CI=true pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci --no-audit",
}
_PYTHON = {"uv.lock": "uv sync --locked --inexact", "poetry.lock": "poetry install"}
# Each manifest's lock files, with their commands.
_LOCK_FILES = {
    "package.json": _NODE,
    "pyproject.toml": _PYTHON,
    "Gemfile": {"Gemfile.lock": "bundle install"},
    "composer.json": {"composer.lock": "composer install"},
}
_PACKAGE_JSON_KEYS = re.compile(r".*[dD]ependencies.*|overrides|resolutions|workspaces|pnpm|bin")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_PYPROJECT_KEYS = """build-system dependency-groups project.dependencies project.scripts
    project.optional-dependencies project.entry-points tool.uv tool.pdm tool.poetry.dependencies
    tool.poetry.group"""


def input_matcher(setup: str | None) -> Callable[[str], object]:
    """Tells the paths that installing depends on: manifests, and what `setup` names or reads."""
    patterns = [pattern.removeprefix("**/") for pattern in MANIFESTS]
    words = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", setup or "")}
    words |= {"Makefile"} if "make" in words else set()
    schemas = SCHEMAS if setup else ()
    manifest = re.compile("|".join(f"(?:^|/){translate(pattern)}" for pattern in patterns))
    return lambda path: path in words or path.endswith(schemas) or manifest.search(path)


def what_matters(path: str, content: bytes) -> bytes:
    """The part of such a file that an install acts on, without a version or a linter's settings."""
    if reduce := _REDUCERS.get(PurePosixPath(path).name):
        with suppress(ValueError, AttributeError, TypeError):  # Then the installer will say why.
            return json.dumps(reduce(content), sort_keys=True, default=str).encode()
    return content


class Installed(NamedTuple):
    """The folders in which the person has packages, and those with a virtual environment."""

    packages_in: Collection[str]
    environments_in: Collection[str]


def install_command(
    manifests: Iterable[str],
    read: Callable[[str], bytes | None],
    installed: Installed,
    *,
    has_network: bool,
) -> str | None:
    """What brings the packages into line with these changed files, if we know of anything.

    With no network, a part of the project that the person has never installed is left alone.
    """
    commands = {}
    for path in (PurePosixPath(path) for path in sorted(manifests) if not is_test(path)):
        folder, command = _locked(path, read) or (str(path.parent), _unlocked(path, installed))
        is_locked_top = folder == "." and _locked(path, read)
        is_wanted = has_network or is_locked_top or folder in installed.packages_in
        if command and (is_wanted or command.startswith(_PIP)) and read(str(path)) is not None:
            commands[command if folder == "." else f"(cd ./{shlex.quote(folder)}; {command})"] = 1
    return "\n".join(commands) or None


def _locked(path: PurePosixPath, read: Callable[[str], bytes | None]) -> tuple[str, str] | None:
    """The folder of its lock file, and the command. One that is further up must name its folder."""
    families = (locks for name, locks in _LOCK_FILES.items() if path.name in (name, *locks))
    locks = next(families, {})
    for folder in path.parents:
        member = b"" if folder == path.parent else str(path.parent.relative_to(folder)).encode()
        for lock, command in locks.items():
            if (content := read(str(folder / lock))) is not None and member in content:
                return str(folder), command
    return None


def _unlocked(path: PurePosixPath, installed: Installed) -> str | None:
    if path.name == "package.json":
        return "npm install --no-audit --no-package-lock"
    is_in_list = path.parent.name == "requirements"
    if str(path.parent.parent if is_in_list else path.parent) not in installed.environments_in:
        return None
    if path.name in ("pyproject.toml", "setup.py", "setup.cfg"):
        return f"{_PIP} -e ."
    is_list = path.suffix == ".txt" and (is_in_list or path.name.startswith("requirements"))
    return f"{_PIP} -r ./{shlex.quote(path.name)}" if is_list else None


def _package_json(content: bytes) -> object:
    document = json.loads(content)
    wanted = {key: value for key, value in document.items() if _PACKAGE_JSON_KEYS.fullmatch(key)}
    return wanted, [document.get("scripts", {}).get(name) for name in _INSTALL_SCRIPTS]


def _package_lock(content: bytes) -> object:
    document = json.loads(content)
    for package in (document, document.get("packages", {}).get("", {})):
        package.pop("version", None)
    return document


def _pyproject(content: bytes) -> object:
    document = tomllib.loads(content.decode())

    def value(key: str) -> Any:
        found = document
        for name in key.split("."):
            found = found.get(name, {})
        return found

    return list(map(value, _PYPROJECT_KEYS.split()))


def _uv_lock(content: bytes) -> object:
    document = tomllib.loads(content.decode())
    for package in document.get("package", ()):
        if package.get("source", {}).keys() & {"editable", "virtual"}:
            package.pop("version", None)
    return document


_REDUCERS = {
    "package.json": _package_json,
    "package-lock.json": _package_lock,
    "pyproject.toml": _pyproject,
    "uv.lock": _uv_lock,
}
