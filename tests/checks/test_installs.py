"""The usual command for a changed manifest."""

import pytest

from cleveragents.domain.installs import Installed, install_command, removal_commands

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
            "uv pip install -r ./requirements.txt",
        ),
        ("pyproject.toml", MOVED, {}, True, "uv pip install -e . 'idna>=3'"),
        (
            "pyproject.toml",
            MOVED,
            {"uv.lock": b""},
            True,
            "uv sync --locked --inexact --extra=tests",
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


@pytest.mark.parametrize(
    ("path", "edit", "commands"),
    [
        ("requirements.txt", (b"six\nidna", b""), ["uv pip uninstall six"]),
        (
            "uv.lock",
            (b'name = "six"\nname = "tzdata"', b'name = "six"'),
            ["uv pip uninstall tzdata"],
        ),
        (
            "package.json",
            (b'{"dependencies": {"ms": "1", "../x": "1"}}', b"{}"),
            ["rm -rf node_modules/ms"],
        ),
    ],
)
def test_a_package_goes_if_no_manifest_has_it_any_more(path, edit, commands):
    manifests = {path: edit[1], "requirements-dev.txt": b"IDNA>=3"}
    assert removal_commands({path: edit}, manifests, Installed({"."}, {".": "uv pip"})) == commands
