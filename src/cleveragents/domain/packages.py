"""Which files decide what is installed, and the usual command that installs it."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import translate
from pathlib import PurePosixPath
from typing import Any

from cleveragents.domain.products import SCHEMAS
from cleveragents.domain.review_rules import MANIFESTS

_PIP = "if python -m pip --version >/dev/null; then python -m pip install {0}; else uv pip install {0}; fi"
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
    """Tells the paths on which installing depends: manifests, and what `setup` names or compiles."""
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


def install_command(
    manifests: Iterable[str], exists: Callable[[str], bool], *, has_environment: bool
) -> str | None:
    """What brings the packages into line with these changed files, if we know of anything."""
    found = (_install(PurePosixPath(path), exists, has_environment) for path in sorted(manifests))
    commands = dict.fromkeys(
        command if folder == "." else f"(cd {shlex.quote(f'./{folder}')}; {command})"
        for folder, command in filter(None, found)
    )
    return "\n".join(commands) or None


def _install(
    path: PurePosixPath, exists: Callable[[str], bool], has_environment: bool
) -> tuple[str, str] | None:
    """The folder to run it in, and the command. A monorepo's lock file is above its manifests."""
    families = (locks for name, locks in _LOCK_FILES.items() if path.name in (name, *locks))
    locks = next(families, {})
    for folder in path.parents:
        for lock, command in locks.items():
            if exists(str(folder / lock)):
                return str(folder), command
    if not exists(str(path)):
        return None
    if path.name == "package.json":
        return str(path.parent), "npm install --no-audit --no-package-lock"
    if has_environment and path.name in ("pyproject.toml", "setup.py", "setup.cfg"):
        return str(path.parent), _PIP.format("-e .")
    if has_environment and re.search(r"requirements[^/]*(/[^/]*)?\.txt$", str(path)):
        return str(path.parent), _PIP.format(f"-r {shlex.quote(f'./{path.name}')}")
    return None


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
