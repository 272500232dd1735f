"""The store on both databases, and what is particular to PostgreSQL. `--postgres` runs the rest."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.throwaway_postgres import programs
from cleveragents import CleverAgents, CleverAgentsError, PlanError, Settings
from cleveragents.domain.access import Role
from cleveragents.domain.errors import DisconnectedError, StorageError, UsageError
from cleveragents.domain.event import Event, EventKind
from cleveragents.store.plans import PlanFilter
from tests.support import USAGE

both = pytest.mark.parametrize("database", ["sqlite", "postgresql"])
postgresql = pytest.mark.parametrize("database", ["postgresql"])
sqlite = pytest.mark.parametrize("database", ["sqlite"])


def waiting(app, project=None, task="100% of '?'"):
    command = "printf 'new\\0\\377' > note.txt"
    plan = app.plans.create_plan(task, project, command=command, automation_profile="review")
    return app.run(plan.id)


def jobs(app):
    rows = app.installation.store.database.rows(
        "SELECT args ->> 'phase' FROM procrastinate_jobs ORDER BY id"
    )
    return [phase for (phase,) in rows]


@both
def test_a_plan_is_stored_whole_applied_reverted_and_collected(app, repo, database):
    plan = waiting(app)
    assert app.installation.store.database.dialect == database
    assert app.plans.get_plan(plan.id[:5]) == plan
    assert app.installation.store.plans.matching(PlanFilter(plan.project.key)) == [plan]
    app.plans.apply_plan(plan.id)
    assert (repo.path / "note.txt").read_bytes() == b"new\0\xff"
    app.plans.revert_plan(plan.id)
    assert repo.read("note.txt") == "old\n"
    assert app.housekeeping.collect(0, unapplied=True).changes == 1
    with pytest.raises(StorageError, match="append-only"):
        app.installation.store.database.rows("DELETE FROM events")


@both
def test_of_many_answers_at_once_one_counts(app):
    plan = waiting(app)

    def answer(number):
        try:
            return app.plans.approve_plan(plan.id, digest=plan.digest, by=f"person {number}")
        except PlanError:
            return None

    with ThreadPoolExecutor(12) as threads:
        assert sum(map(bool, threads.map(answer, range(12)))) == 1


def test_first_starts_at_once_create_the_tables_once(env, postgres):
    url = postgres.url(postgres.create_database()).replace("postgresql:", "postgres:")
    with ThreadPoolExecutor(4) as threads:
        apps = list(threads.map(lambda _: CleverAgents(Settings(database_url=url)), range(4)))
    for app in apps:
        with app:
            assert jobs(app) == []


@postgresql
def test_a_job_commits_with_its_transition_or_not_at_all(app, remote):
    def refuse(transition):
        raise PlanError("No.")

    plan = app.plans.create_plan("Edit", "api", command="true", automation_profile="manual")
    app.run(plan.id)
    app.ledger.hooks.append(refuse)
    with pytest.raises(PlanError):
        app.plans.execute_plan(plan.id)
    assert jobs(app) == ["strategize"]
    app.ledger.hooks.remove(refuse)
    app.plans.execute_plan(plan.id)
    waiting(app)  # A checkout on this machine needs no job.
    assert jobs(app) == ["strategize", "execute"]


@postgresql
def test_a_follower_of_the_log_misses_no_event_that_commits_late(app):
    events, drawn, may_commit = app.installation.store.events, threading.Event(), threading.Event()

    def append(message, hold=False):
        with app.installation.store.database.transaction():
            events.append("plan", 0.0, [Event(EventKind.NOTICE, "test", message)])
            if hold:
                drawn.set()
                may_commit.wait(30)

    append("first")
    with ThreadPoolExecutor() as threads:
        threads.submit(append, "slow", hold=True)
        drawn.wait(30)
        append("quick")
        seen = events.since(0, 10)
        may_commit.set()
    seen += events.since(seen[-1].id, 10)
    assert [event.message for event in seen] == ["first", "slow", "quick"]


@postgresql
def test_a_dropped_connection_is_replaced_but_a_cut_transaction_is_not_repeated(app, postgres):
    database = app.installation.store.database

    def cut():
        postgres.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'cleveragents'"
        )

    def write_and_be_cut():
        with database.transaction():
            app.installation.store.trust.put("project", "path", "second")
            cut()

    cut()
    app.installation.store.trust.put("project", "path", "first")
    with pytest.raises(DisconnectedError):
        write_and_be_cut()
    assert app.installation.store.trust.digest("project", "path") == "first"


@postgresql
def test_a_checkout_is_worked_on_only_by_its_own_machine(app, tmp_path):
    plan = waiting(app)
    with CleverAgents(Settings(home=tmp_path / "elsewhere")) as other:
        other.plans.apply_plan(plan.id)
        assert other.run(plan.id).is_runnable
        assert "another machine" in other.scheduler.warning(plan)
    queues = app.installation.store.database.rows("SELECT queue_name FROM procrastinate_jobs")
    assert queues == [(plan.project.machine,)]
    assert app.run(plan.id).processing_state == "applied"


@pytest.mark.parametrize(
    ("url", "says"),
    [
        ("mysql://me:hunter2@/x", "does not begin with postgresql://"),
        ("postgresql://me:hunter2@/x?host={folder}", "Cannot connect"),
        ("postgresql://me:hunter2%zz@/x?host={folder}", "not valid"),
        ("postgresql://me:hunter2/x", "not valid"),
        ("postgresql://me:a@hunter2@/x", "not valid"),
        ("postgresql://me:hunter2@/x?host={folder}&colour=red", "not valid"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(env, tmp_path, url, says):
    with pytest.raises(CleverAgentsError, match=says) as refusal:
        CleverAgents(Settings(database_url=url.format(folder=tmp_path)))
    assert "hunter2" not in str(refusal.value)


def test_a_missing_extra_is_named(env, monkeypatch):
    monkeypatch.setitem(sys.modules, "procrastinate", None)
    with pytest.raises(UsageError, match="`postgres` extra"):
        CleverAgents(Settings(database_url="postgresql:///x"))


@postgresql
def test_a_restored_backup_carries_on(app, repo, postgres, postgres_url):
    plan, restored = waiting(app), postgres.url(postgres.create_database())
    backup = subprocess.check_output([programs() / "pg_dump", "--format=custom", postgres_url])
    subprocess.run([programs() / "pg_restore", "--dbname", restored], input=backup, check=True)
    with CleverAgents(Settings(database_url=restored)) as later:
        assert later.plans.apply_plan(plan.id, digest=plan.digest).processing_state == "applied"


@sqlite
def test_an_installation_moves_to_postgresql_and_carries_on(app, cli, repo, remote, postgres_url):
    plan, token = waiting(app), app.tokens.create("ann", Role.APPROVER)
    app.plans.create_plan("Later", "api", command="true")
    target = {"CLEVERAGENTS_DATABASE_URL": postgres_url}

    started = app.plans.start_strategize(app.plans.create_plan("Busy", command="true").id)
    assert started.id in cli("move-database", env=target, code=1).err
    app.plans.cancel_plan(started.id)

    rows = cli("move-database", "--json", env=target).json["rows"]
    for table, count in rows.items():
        assert app.installation.store.database.rows(f"SELECT COUNT(*) FROM {table}") == [(count,)]
    assert "already holds" in cli("move-database", env=target, code=USAGE).err
    with CleverAgents(Settings(database_url=postgres_url)) as moved:
        assert moved.ledger.events(plan.id) == app.ledger.events(plan.id)
        assert moved.tokens.holder(token).name == "ann"
        assert jobs(moved) == ["strategize"]
        moved.plans.apply_plan(plan.id, digest=plan.digest)
        newest = waiting(moved)
        assert moved.installation.store.plans.matching(PlanFilter(limit=1)) == [newest]
    assert (repo.path / "note.txt").read_bytes() == b"new\0\xff"
