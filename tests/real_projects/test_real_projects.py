"""Takes projects through `init`, a plan that adds a dependency, and their own tests.

TEST_PROJECTS names a folder of scratch clones, each installed as its own manual says. A
`config.yaml` beside them stands for the person's. It runs with your tools and registries.
"""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import WAITING, Cli

pytestmark = pytest.mark.real_projects

FOLDER = Path(os.environ.get("TEST_PROJECTS", os.devnull))
PROJECTS = sorted(path.parent for path in FOLDER.glob("*/.git"))
IMPORT, REQUIRE = "python -c 'import text_unidecode'", "node -e 'require(\"is-odd\")'"
# By the first file that a project has: the agent's command, and a check that it had its effect.
WORK = {
    "uv.lock": ("uv add text-unidecode", f"uv run {IMPORT}"),
    "poetry.lock": ("poetry add text-unidecode", f"poetry run {IMPORT}"),
    "pnpm-lock.yaml": ("pnpm add is-odd", REQUIRE),
    "yarn.lock": ("yarn add is-odd", f"yarn {REQUIRE}"),
    "package-lock.json": ("npm install is-odd", REQUIRE),
    "Cargo.toml": ("cargo add itoa@1 && cargo fetch", "cargo pkgid itoa"),
    "CMakeLists.txt": (
        "echo 'find_package(Threads)' >> CMakeLists.txt",
        "grep Threads CMake*.txt",
    ),
}


@pytest.fixture(params=PROJECTS, ids=lambda path: path.name)
def cli(request, tmp_path):
    if (FOLDER / "config.yaml").exists():
        shutil.copy(FOLDER / "config.yaml", tmp_path)
    had_config = (request.param / ".cleveragents").exists()
    yield Cli(request.param, os.environ | {"CLEVERAGENTS_HOME": str(tmp_path)}, seconds=900)
    if not had_config:
        shutil.rmtree(request.param / ".cleveragents", ignore_errors=True)


def failures(checks):
    return [(check["output"], check["advice"]) for check in checks if not check["passed"]]


def test_a_dependency_is_added_and_the_projects_checks_pass(cli):
    cli("trust")
    results = cli("init", "--json").json["results"]
    assert (bool(results), failures(results)) == (True, [])

    add, has_it = next(work for name, work in WORK.items() if (cli.cwd / name).exists())
    cli("config", "set", "limits.evidence_seconds", "0")
    command = ("--command", f"{add} && {has_it}", "--check", has_it)
    ran = cli("run", "Add a dependency", *command, "-p", "review", "--json", code=None)
    assert ran.code == WAITING, (ran.json["error"], ran.json["hint"], failures(ran.json["checks"]))
    assert (ran.json["confined"], bool(ran.json["files"])) == (True, True)
    print(*((check["command"], check["output"][-200:]) for check in ran.json["checks"]))
