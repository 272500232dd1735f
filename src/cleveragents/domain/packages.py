"""Which files, and which parts of them, decide what is installed."""

import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from fnmatch import translate
from pathlib import PurePosixPath
from typing import Any

from cleveragents.domain.products import SCHEMAS
from cleveragents.domain.review_rules import MANIFESTS

_PACKAGE_JSON_KEYS = re.compile(r".*[dD]ependencies.*|overrides|resolutions|workspaces|pnpm|bin")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_PYPROJECT_KEYS = """build-system dependency-groups project.dependencies project.scripts
    project.optional-dependencies project.entry-points tool.uv tool.pdm tool.poetry.dependencies
    tool.poetry.group tool.poetry.packages project.name project.requires-python tool.hatch.build
    tool.hatch.version tool.setuptools tool.setuptools_scm project.readme project.license-files"""


def input_matcher(setup: str | None) -> Callable[[str], object]:
    """Tells the paths that installing depends on: manifests, and what `setup` names or reads."""
    patterns = [pattern.removeprefix("**/") for pattern in MANIFESTS]
    words = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", setup or "")}
    words |= {"Makefile"} if "make" in words else set()
    schemas = SCHEMAS if setup else ()
    manifest = re.compile("|".join(f"(?:^|/){translate(pattern)}" for pattern in patterns))
    below = tuple(f"/{word}" for word in words if "." in word)  # It may follow a `cd`.
    return lambda path: path in words or path.endswith((*schemas, *below)) or manifest.search(path)


def what_matters(path: str, content: bytes, setup: str | None) -> bytes:
    """The part of such a file that an install acts on, without a version or a linter's settings."""
    if path.endswith("package.json") and re.search(r"\b(npm|pnpm|yarn|bun) run\b", setup or ""):
        return content
    if reduce := _REDUCERS.get(PurePosixPath(path).name):
        with suppress(ValueError, AttributeError, TypeError):  # Then the installer will say why.
            return json.dumps(reduce(content), sort_keys=True, default=str).encode()
    return content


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


def is_dropped_from(path: bytes, old_manifest: bytes, new_manifest: bytes) -> bool:
    """Whether a manifest used to name that file, by its path or its last part, and has stopped."""
    names = (path, path.rpartition(b"/")[2])
    return any(name in old_manifest and name not in new_manifest for name in names)
