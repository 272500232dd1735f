import os
import subprocess

import pytest

from tests.support import files_in

TOP = "sed -i 's/^verse 2$/agent/' poem.txt"
BOTTOM = "sed -i 's/^verse 38$/mine/' poem.txt"
SAVE = "git add -A; git commit -qm more"
SUBMODULE = (
    f"git init -q ../lib; (cd ../lib; echo lib > f; {SAVE});"
    f"git -c protocol.file.allow=always submodule -q add ../lib lib; {SAVE}"
)


@pytest.fixture
def propose(app):
    """Runs a command as far as the Apply gate, and returns its plan's id."""

    def run(command, project=None, **options):
        options = {"automation_profile": "review"} | options
        plan = app.run(app.plans.create_plan("Tidy up", project, command=command, **options).id)
        assert plan.waiting_on == "select_tool", plan.error
        return plan.id

    return run


@pytest.fixture
def hook(repo):
    def install(name, script, folder=".git/hooks"):
        repo.write(f"{folder}/{name}", f"#!/bin/sh -e\n{script}\n", 0o755)

    return install


def by_hand(command, checkout, copy):
    """The files that the command leaves when it is simply run in a copy of the checkout."""
    subprocess.run(["cp", "-a", checkout, copy], check=True)
    subprocess.run(["sh", "-ec", command], cwd=copy, check=True)
    return files_in(copy)


def folders_in(root):
    walked = (os.path.relpath(folder, root) for folder, _, _ in os.walk(root))
    return {folder for folder in walked if ".git" not in folder.split("/")}
