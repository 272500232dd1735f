"""What a released version stored opens whole, and its waiting plans go on."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cleveragents import CleverAgents
from cleveragents.presentation.wording import status
from cleveragents.services import housekeeping
from cleveragents.store.plans import PlanFilter
from tests.model_server import ModelServer, say

pytestmark = pytest.mark.sqlite


@pytest.fixture
def model():
    with ModelServer(say("Renewed")) as server:
        yield server


@pytest.fixture(
    params=sorted(Path(__file__).parent.glob("format-*.sql")), ids=lambda path: path.stem
)
def app(request, repo, env, model, monkeypatch):
    """The stored installation, moved to this test's checkout and model."""
    monkeypatch.setattr(housekeeping, "KEEP_DAYS_UNASKED", 10**6)  # Its plans grow old.
    script = request.param.read_text().replace("/srv/poems", str(repo.path))
    state = Path(env["CLEVERAGENTS_HOME"])
    state.mkdir()
    (state / "machine-id").write_text("000000000000\n")
    with closing(sqlite3.connect(state / "cleveragents.db")) as database:
        database.executescript(script.replace("127.0.0.1:9/", f"127.0.0.1:{model.server_port}/"))
    repo.write("applied.txt", "written\n", mode=0o644)
    for name in ("note.txt", "poem.txt"):
        (repo.path / name).chmod(0o644)
    with CleverAgents() as app:
        yield app


@pytest.fixture
def plans(app):
    return {plan.request.task: plan for plan in app.installation.store.plans.matching(PlanFilter())}


def test_everything_can_be_read(app, plans):
    assert {task: status(plan) for task, plan in plans.items()} == {
        "Write applied.txt": "applied",
        "Write rejected.txt": "cancelled",
        "Write strategy.txt": "waiting: strategy",
        "Write change.txt": "waiting: change",
        "Write paused.txt": "paused",
        "Fail": "errored",
        "Renew the note": "waiting: edit",
    }
    rejected = plans["Write rejected.txt"]
    assert b"+written" in app.changes.patch(rejected)
    assert app.ledger.events(rejected.id)[-1].message == "Rejected: Not this"
    assert app.profiles.get_profile("team/earned").select_tool == 0.9
    assert [token.name for token in app.tokens.list()] == ["lead"]


def test_the_record_of_answers_still_counts(app):
    plan = app.plans.use_action("local/write", "poems", {"name": "x"}, automation_profile="review")
    assert app.run(plan.id).decision.confidence.answers == 2


def test_waiting_plans_land_under_the_digests_that_were_shown(app, repo, plans):
    for task in ("Write change.txt", "Write strategy.txt", "Renew the note"):
        plan = plans[task]
        while plan.state.question:
            plan = app.run(app.plans.approve_plan(plan.id, digest=plan.digest).id)
        assert plan.processing_state == "applied", plan.error
    app.plans.revert_plan(plans["Write applied.txt"].id)
    assert sorted(repo.files()) == [
        "change.txt",
        "first.txt",
        "note.txt",
        "poem.txt",
        "strategy.txt",
    ]
    assert repo.read("note.txt") == "new\n"
