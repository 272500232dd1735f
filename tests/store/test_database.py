import stat

import pytest

from cleveragents import CleverAgents, CleverAgentsError, Settings
from cleveragents.store import migrations
from tests.support import FAILED


def test_first_starts_at_once_all_succeed(cli):
    racers = [cli.start("list", "--json") for _ in range(6)]
    assert [cli.finish(racer).out for racer in racers] == ["[]\n"] * 6


def test_state_is_readable_by_its_owner_alone(app):
    app.run(app.plans.create_plan("Edit", command="touch new", automation_profile="review").id)
    folder = app.installation.folder
    assert {stat.S_IMODE(path.stat().st_mode) & 0o77 for path in (folder, *folder.iterdir())} == {0}


@pytest.mark.parametrize("edit", ["UPDATE events SET actor = 'else'", "DELETE FROM events"])
def test_the_log_is_append_only(app, edit):
    plan = app.plans.create_plan("Edit", command="true")
    with pytest.raises(CleverAgentsError, match="append-only"):
        app.installation.store.database.rows(edit)
    assert [event.actor for event in app.ledger.events(plan.id)] == ["tester"]


def test_a_newer_database_is_refused(app, cli):
    app.installation.store.database.rows("INSERT INTO migrations VALUES (999)")
    assert "Upgrade CleverAgents" in cli("list", code=FAILED).err


def test_a_migration_runs_whole_or_not_at_all(app, monkeypatch):
    plan = app.plans.create_plan("Edit", command="true")
    step = ["CREATE TABLE later (id INTEGER)", "not a statement"]
    later = [*migrations.STEPS, lambda database: list(map(database.rows, step))]
    monkeypatch.setattr(migrations, "STEPS", later)
    with pytest.raises(CleverAgentsError):
        CleverAgents()
    step.pop()
    with CleverAgents() as upgraded:
        assert upgraded.installation.store.database.rows("SELECT * FROM later") == []
        assert upgraded.plans.get_plan(plan.id) == plan


@pytest.mark.sqlite
def test_a_backup_carries_on_in_a_new_state_folder(app, repo, tmp_path):
    app.projects.add("poems", repo.path)
    edit = {"command": "touch new", "automation_profile": "review"}
    waiting = app.run(app.plans.create_plan("Edit", "poems", **edit).id)
    running = app.plans.start_strategize(app.plans.create_plan("Edit", **edit).id)
    app.installation.store.owners.release(running.state.owner)
    (home := tmp_path / "restored").mkdir()
    app.installation.store.database.rows("VACUUM INTO ?", [str(home / "cleveragents.db")])
    with CleverAgents(Settings(home=home)) as restored:
        assert restored.plans.apply_plan(waiting.id).processing_state == "applied"
        assert restored.plans.get_plan(running.id).processing_state == "errored"
        assert restored.run(restored.plans.create_plan("Edit", "poems", **edit).id).error is None
