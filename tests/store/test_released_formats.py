"""What a released version stored opens whole, and its waiting plans go on."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cleveragents import CleverAgents
from cleveragents.presentation.wording import status
from cleveragents.services import housekeeping
from cleveragents.store import migrations
from cleveragents.store.postgres import Postgres
from cleveragents.store.sqlite import Sqlite
from cleveragents.store.transfer import copy_tables
from tests.model_server import ModelServer, say


@pytest.fixture
def model():
    with ModelServer(say("Renewed")) as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database, in place of the one that has today's tables."""
    return postgres.url(postgres.create_database())


@pytest.fixture
def dump():
    return "format-1.sql"


@pytest.fixture
def app(dump, repo, env, model, monkeypatch):
    """The stored installation, moved to this test's checkout, model and kind of database."""
    monkeypatch.setattr(housekeeping, "KEEP_DAYS_UNASKED", 10**6)  # Its plans grow old.
    script = Path(__file__).with_name(dump).read_text().replace("/srv/poems", str(repo.path))
    state = Path(env["CLEVERAGENTS_HOME"])
    state.mkdir()
    (state / "machine-id").write_text("000000000000\n")
    with closing(sqlite3.connect(state / "cleveragents.db")) as database:
        database.executescript(script.replace("127.0.0.1:9/", f"127.0.0.1:{model.server_port}/"))
    if url := env.get("CLEVERAGENTS_DATABASE_URL"):
        source, target = Sqlite(state / "cleveragents.db"), Postgres(url)
        with closing(source), closing(target), monkeypatch.context() as released:
            released.setattr(migrations, "STEPS", migrations.STEPS[:1])
            migrations.migrate(target)
            with source.transaction(), target.transaction():
                copy_tables(source, target)
    for name in ("note.txt", "poem.txt"):
        (repo.path / name).chmod(0o644)
    with CleverAgents() as app:
        yield app


@pytest.fixture
def plans(app):
    return {plan.request.task: plan for plan in app.queries.newest(None, ended_too=True)}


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
    repo.write("applied.txt", "written\n", mode=0o644)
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


@pytest.mark.parametrize("dump", ["format-1-unfinished.sql"])
def test_plans_that_were_half_approved_failed_or_killed_go_on(app, repo, plans):
    assert {task: status(plan) for task, plan in plans.items()} == {
        "Conflict": "apply failed",
        "Half approved": "waiting: change",
        "Queued to apply": "queued",
        "Applied in part": "applied in part",
        "Reverted": "reverted",
        "Failed its checks": "errored",
        "Asks to revert": "waiting: revert",
        "Killed after Apply": "applied",
        "Killed in Execute": "errored",
        "Killed before writing": "apply failed",
        "Killed in a hook": "applied",
        "Refused unattended": "errored",
        "Discards": "waiting: change",
    }
    ids, service = {task: plan.id for task, plan in plans.items()}, app.plans
    for name in ("part.txt", "asks.txt", "after.txt", "hook.txt"):
        repo.write(name, "agent\n", mode=0o644)
    service.apply_plan(ids["Conflict"], digest=plans["Conflict"].digest)
    service.apply_plan(ids["Half approved"], only=["half.txt"])
    app.run(ids["Queued to apply"])
    service.revert_plan(ids["Applied in part"])
    service.apply_plan(ids["Failed its checks"], skip_checks=True)
    service.approve_plan(ids["Asks to revert"], digest=plans["Asks to revert"].digest)
    service.revert_plan(ids["Killed after Apply"])
    service.apply_plan(app.run(service.retry_plan(ids["Killed in Execute"]).id).id)
    service.apply_plan(ids["Killed before writing"])
    service.revert_plan(ids["Killed in a hook"])
    service.apply_plan(ids["Refused unattended"])
    assert service.resume_plan(ids["Discards"], "full-auto").waiting_on == "select_tool"
    landed = {name.removesuffix(".txt") for name in repo.files()} - {"note", "poem"}
    assert landed == {"conflict", "half", "queued", "failed", "execute", "unwritten", "refused"}
