import stat

import pytest

from cleveragents import CleverAgents, CleverAgentsError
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
        app.store.database.rows(edit)
    assert [event.actor for event in app.ledger.events(plan.id)] == ["tester"]


def test_a_newer_database_is_refused(app, cli):
    app.store.database.rows("INSERT INTO migrations VALUES (999)")
    assert "Upgrade CleverAgents" in cli("list", code=FAILED).err


def test_a_migration_runs_whole_or_not_at_all(app, monkeypatch):
    plan, released = app.plans.create_plan("Edit", command="true"), migrations.steps
    step = ["CREATE TABLE later (id INTEGER)", "not a statement"]
    monkeypatch.setattr(migrations, "steps", lambda dialect: [*released(dialect), step])
    with pytest.raises(CleverAgentsError):
        CleverAgents()
    step.pop()
    with CleverAgents() as upgraded:
        assert upgraded.store.database.rows("SELECT * FROM later") == []
        assert upgraded.plans.get_plan(plan.id) == plan
