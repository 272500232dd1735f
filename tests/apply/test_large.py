"""Workspaces of repositories large enough to be read by several processes."""

import pytest

from cleveragents.workspace import bulk, cores


@pytest.fixture(autouse=True)
def _everything_is_large(monkeypatch):
    monkeypatch.setattr(cores, "SMALLEST_SHARE", 1)
    monkeypatch.setattr(cores.os, "cpu_count", lambda: 2)


def test_shared_work_copies_and_captures_the_same(app, repo):
    repo.write("big.bin", bytes(range(256)) * 10_000, mode=0o600)
    repo.sh("ln -s note.txt link; : > empty")
    repo.commit()
    before = repo.files()
    command = "cp -p big.bin twin.bin; echo more | tee -a big.bin empty; rm link"
    plan = app.run(app.plans.create_plan("Edit", command=command, automation_profile="ci").id)
    assert plan.files == ["big.bin", "empty", "link", "twin.bin"]
    assert repo.files()["twin.bin"] == before["big.bin"]
    app.plans.revert_plan(plan.id)
    assert repo.files() == before


def test_a_failure_in_one_share_is_raised_with_its_path(repo, tmp_path):
    source, nowhere = bytes(repo.path), bytes(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="note"):
        cores.spread(bulk.copies, [b"note.txt", b"poem.txt"], source, nowhere, "sha1")
