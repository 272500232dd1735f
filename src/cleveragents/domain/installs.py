"""The usual command that brings the person's packages into line with a changed manifest."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from cleveragents.domain.testfiles import is_test

# Each changed manifest, before and after.
Edits = Mapping[str, tuple[bytes | None, bytes | None]]

_NPM, _UV = "npm ci --no-audit", "uv sync --locked --inexact"
# `npm ci` starts by deleting every package, so with no network it only checks the lock file.
_NPM_OFFLINE = f"{_NPM} --offline --dry-run; npm install --no-audit --offline"
# Each manifest's lock files, with their commands.
_LOCK_FILES = {
    "package.json": {
        "pnpm-lock.yaml": "CI=true pnpm install --frozen-lockfile",
        "yarn.lock": "yarn install --frozen-lockfile",
        "bun.lock": "bun install --frozen-lockfile",
        "package-lock.json": _NPM,
    },
    "pyproject.toml": {"uv.lock": _UV, "poetry.lock": "poetry install"},
    "Gemfile": {"Gemfile.lock": "bundle install"},
    "composer.json": {"composer.lock": "composer install"},
}


class Installed(NamedTuple):
    """The folders in which the person has packages, and the pip of each virtual environment's."""

    packages_in: set[str]
    pip_in: dict[str, str]


def install_command(
    edits: Edits,
    read: Callable[[str], bytes | None],
    installed: Installed,
    *,
    has_network: bool,
    is_offline: bool,
) -> str | None:
    """Unless the plan `has_network`, a part that the person has never installed is left alone."""
    installs = []
    for text, (before, after) in sorted(edits.items()):
        if after is None or is_test(text):
            continue
        path = PurePosixPath(text)
        old, new = _requirements(path, before), _requirements(path, after)
        own = path.parents[1] if path.parent.name == "requirements" else path.parent
        places = map(str, path.parents if has_network else [own])
        pip = next((installed.pip_in[place] for place in places if place in installed.pip_in), None)
        locked = _locked(path, read)
        folder, command = locked or (str(path.parent), _unlocked(path, pip, new - old))
        if command == _UV:
            command += "".join(sorted({option for option, _ in new - old}))
        elif command == _NPM and is_offline:
            command = _NPM_OFFLINE
        is_in_use = (
            (locked and folder == ".") or folder in installed.packages_in or (pip and old | new)
        )
        if not (command and (has_network or is_in_use)):
            continue
        installs.append(command if folder == "." else f"(cd ./{shlex.quote(folder)}; {command})")
    return "\n".join(dict.fromkeys(installs)) or None


def removal_commands(
    edits: Edits, manifests: Mapping[str, bytes], installed: Installed
) -> list[str]:
    """What takes out of the person's packages those that none of the `manifests` has any more.

    Installers that work on top of what is there would leave them. The install that follows brings
    back any that another package needs.
    """
    kept = {name for path, content in manifests.items() for name in _python_names(path, content)}
    commands = []
    for text, (before, after) in sorted(edits.items()):
        places = map(str, PurePosixPath(text).parents)
        pip = next((installed.pip_in[place] for place in places if place in installed.pip_in), None)
        if pip and (gone := _python_names(text, before) - kept):
            uninstall = f"{pip} uninstall" + ("" if pip == "uv pip" else " -y")
            commands.append(f"{uninstall} {shlex.join(sorted(gone))}")
        if text == "package.json" and (gone := _node_names(before) - _node_names(after)):
            commands.append(shlex.join(["rm", "-rf", *(f"node_modules/{n}" for n in sorted(gone))]))
    return commands


def _locked(path: PurePosixPath, read: Callable[[str], bytes | None]) -> tuple[str, str] | None:
    """The folder of its lock file, and the command. One that is further up must name its folder."""
    families = (locks for name, locks in _LOCK_FILES.items() if path.name in (name, *locks))
    locks = next(families, {})
    for folder in path.parents:
        member = b"" if folder == path.parent else bytes(path.parent.relative_to(folder))
        for lock, command in locks.items():
            if (content := read(str(folder / lock))) is not None and member in content:
                return str(folder), command
    return None


def _unlocked(path: PurePosixPath, pip: str | None, added: set[tuple[str, str]]) -> str | None:
    if path.name == "package.json":
        return "npm install --no-audit --no-package-lock"
    if pip and path.name in ("pyproject.toml", "setup.py", "setup.cfg"):
        return f"{pip} install {shlex.join(['-e', '.', *sorted(line for _, line in added)])}"
    return f"{pip} install -r ./{shlex.quote(path.name)}" if pip and _is_list(path) else None


def _is_list(path: PurePosixPath) -> bool:
    is_named = path.name.startswith("requirements") or path.parent.name == "requirements"
    return is_named and path.suffix == ".txt"


def _requirements(path: PurePosixPath, content: bytes | None) -> set[tuple[str, str]]:
    """A Python manifest's requirements, each with the option that makes uv install it."""
    text, lists = (content or b"").decode(errors="replace"), {}
    if _is_list(path):
        lists = {"": text.splitlines()}
    elif path.name == "pyproject.toml":
        with suppress(ValueError, AttributeError):  # Then the installer will say why.
            document = tomllib.loads(text)
            project = document.get("project", {})
            lists = {"": project.get("dependencies", [])}
            for option, named in (
                ("extra", project.get("optional-dependencies", {})),
                ("group", document.get("dependency-groups", {})),
            ):
                lists |= {f" --{option}={shlex.quote(name)}": each for name, each in named.items()}
    return {
        (option, line.strip())
        for option, lines in lists.items()
        if isinstance(lines, list)
        for line in lines
        if isinstance(line, str) and re.match(r"\s*\w[\w.-]*\s*($|[\[<>=!~;@#])", line)
    }


def _python_names(text: str, content: bytes | None) -> set[str]:
    path = PurePosixPath(text)
    lines = [line for _, line in _requirements(path, content)]
    if path.name in _LOCK_FILES["pyproject.toml"]:
        lines = re.findall(
            r'^name = "(\w.*)"', (content or b"").decode(errors="replace"), re.MULTILINE
        )
    return {re.split(r"[^\w.-]", line)[0].lower().replace("_", "-") for line in lines}


def _node_names(content: bytes | None) -> set[str]:
    with suppress(ValueError, AttributeError, TypeError):  # Then the installer will say why.
        lists = (
            each
            for key, each in json.loads(content or b"{}").items()
            if key.endswith("ependencies")
        )
        return {
            name
            for each in lists
            for name in each
            if re.fullmatch(r"(@\w[\w.-]*/)?\w[\w.-]*", name)
        }
    return set()
