"""Guessing a project's package managers, checks and registries from its files."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cleveragents.domain.network import endpoints_of_urls

PYTEST_SIGNS = ("pytest.ini", "conftest.py", "test*/conftest.py", "test_*.py", "test*/**/test_*.py")
NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}
# For a project with one of the files, a small download that shows which hosts its tool uses.
DOWNLOADS = {
    ("uv.lock", "poetry.lock", "pyproject.toml", "requirements.txt", "setup.py"): (
        "uv pip install --no-cache --target . six || python3 -m pip download --no-cache-dir six"
    ),
    ("package.json",): "npm pack --cache . --fetch-retries 0 ms",
    ("yarn.lock",): "echo {} > package.json; : > yarn.lock; yarn add ms",
    ("Cargo.toml",): "cargo init -q --name trial && cargo add cfg-if@=0.1.0 && cargo fetch",
    ("go.mod",): "go mod download rsc.io/quote@v1.5.2",
}
NAME_REGISTRIES = (
    *("uv.lock", "poetry.lock", "package-lock.json", "yarn.lock", "pnpm-lock.yaml", "Gemfile.lock"),
    *(".npmrc", ".yarnrc.yml", ".cargo/config.toml", "requirements.txt"),
)
REGISTRY_URL = re.compile(
    r"""(?:resolved"?:?|tarball:|remote:|[rR]egistry(?:Server)? ?[=:]|\burl =|index-url[= ])"""
    r"""\s*["']?(?:sparse\+)?(https?://[^\s"'/]+)"""
)


class Proposal(NamedTuple):
    """`registries` are those that the project's files name. `downloads` would show the rest."""

    checks: list[str]
    registries: list[str]
    downloads: list[str]


def propose(root: Path) -> Proposal:
    checks = [*_python(root), *_node(root), *_compiled(root)]
    if not checks:
        target = re.search(r"^(test|check)\s*:", _text(root / "Makefile"), re.MULTILINE)
        checks = [f"make {target[1]}"] if target else []
    urls = (url for name in NAME_REGISTRIES for url in REGISTRY_URL.findall(_text(root / name)))
    downloads = [line for signs, line in DOWNLOADS.items() if _has(root, *signs)]
    return Proposal(checks, endpoints_of_urls(dict.fromkeys(urls)), downloads)


def _python(root: Path) -> Iterator[str]:
    settings = (_text(root / name) for name in ("pyproject.toml", "setup.cfg", "tox.ini"))
    if any("pytest" in text for text in settings) or any(any(root.glob(s)) for s in PYTEST_SIGNS):
        runners = {"uv.lock": "uv run ", "poetry.lock": "poetry run "}
        yield next((runners[lock] for lock in runners if _has(root, lock)), "") + "pytest -q"


def _node(root: Path) -> Iterator[str]:
    with suppress(ValueError, AttributeError, TypeError):  # Its own tools will say what is wrong.
        package = json.loads(_text(root / "package.json"))
        scripts, named = package.get("scripts", {}), package.get("packageManager", "").split("@")[0]
        found = next((NODE_LOCKS[lock] for lock in NODE_LOCKS if _has(root, lock)), "npm")
        manager = named if named in NODE_LOCKS.values() else found
        if "build" in scripts:
            yield f"{manager} run build"
        if "test" in scripts and "no test specified" not in scripts["test"]:
            yield "bun run test" if manager == "bun" else f"{manager} test"


def _compiled(root: Path) -> Iterator[str]:
    if _has(root, "Cargo.toml"):
        yield "cargo test"
    if _has(root, "go.mod"):
        yield "go test ./..."
    if _has(root, "pom.xml"):
        yield "./mvnw test" if _has(root, "mvnw") else "mvn test"
    if _has(root, "build.gradle", "build.gradle.kts", "gradlew"):
        yield "./gradlew test" if _has(root, "gradlew") else "gradle test"
    if _has(root, "CMakeLists.txt") and not _has(root, "pyproject.toml"):
        built = (path.parent.name for path in sorted(root.glob("*/CMakeCache.txt")))
        folder = next((name for name in built if re.fullmatch(r"\w[\w.-]*", name)), "build")
        yield f"test -f {folder}/CMakeCache.txt || cmake -B {folder}; cmake --build {folder}"
        if re.search(r"(?i)enable_testing|\bCTest\b", _text(root / "CMakeLists.txt")):
            yield f"ctest --test-dir {folder} --output-on-failure"


def _has(root: Path, *names: str) -> bool:
    return any((root / name).is_file() for name in names)


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
