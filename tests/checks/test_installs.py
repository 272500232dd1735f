"""The usual command for a changed manifest."""

import pytest

from cleveragents.domain.installs import Installed, install_command

PROJECT = b"[project]\ndependencies = [%s]\noptional-dependencies = {tests = [%s]}"
MOVED = PROJECT % (b'"six"', b""), PROJECT % (b"", b'"idna>=3"')


@pytest.mark.parametrize(
    ("path", "edit", "others", "network", "command"),
    [
        (
            "requirements.txt",
            (b"six\nidna", b"idna"),
            {},
            False,
            "uv pip uninstall six\nuv pip install -r ./requirements.txt",
        ),
        ("pyproject.toml", MOVED, {}, True, "uv pip uninstall six\nuv pip install -e . 'idna>=3'"),
        (
            "pyproject.toml",
            MOVED,
            {"uv.lock": b""},
            True,
            "uv pip uninstall six\nuv sync --locked --inexact --extra=tests",
        ),
        (
            "api/requirements.txt",
            (b"", b"six"),
            {},
            True,
            "(cd ./api; uv pip install -r ./requirements.txt)",
        ),
        ("docs/requirements.txt", (b"", b"six"), {}, False, None),
        (
            "web/package.json",
            (b"", b"{}"),
            {"package-lock.json": b"web"},
            True,
            "npm ci --no-audit",
        ),
        ("example/package.json", (b"", b"{}"), {"package-lock.json": b"web"}, False, None),
        ("tests/sample/package.json", (None, b"{}"), {}, True, None),
    ],
)
def test_the_command_installs_what_changed(path, edit, others, network, command):
    installed, reach = (
        Installed({"."}, {".": "uv pip"}),
        {"has_network": network, "is_offline": not network},
    )
    assert install_command({path: edit}, others.get, installed, **reach) == command
