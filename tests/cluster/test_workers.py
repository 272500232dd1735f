"""Real worker processes, on a real PostgreSQL, killed and frozen at chosen moments."""

import signal
import socket
import urllib.request

import pytest

from benchmarks.throwaway_postgres import ThrowawayPostgres
from cleveragents import CleverAgents, Settings
from tests.support import FAILED, USAGE, WAITING, eventually, need_sandbox, workspaces_holding

# Once a test makes the file `go` in its workspace, this adds a line.
HELD = "touch began; until test -e go; do sleep 0.05; done; rm began go; echo new >> note.txt"


@pytest.fixture
def database():
    return "postgresql"


def start(app, command="echo new >> note.txt", **options):
    options.setdefault("automation_profile", "full-auto")
    return app.plans.create_plan("Edit", "api", command=command, **options)


def settled(app, plan):
    def at_rest():
        now = app.ledger.get(plan.id)
        return not (now.is_runnable or now.state.owner) and now

    return eventually(at_rest, 60)


def held_in(workers, worker):
    """The workspace in which that worker is running `HELD`."""
    return eventually(lambda: workspaces_holding(workers.homes[worker], "began"))[0]


@pytest.fixture
def port():
    """Bound but not listening, so the system gives it to nobody else, yet a server can have it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def test_a_plan_moves_between_workers_at_a_gate_and_the_command_line_follows(
    app, cli, remote, workers, port
):
    run = cli.start(
        "run", "Edit", "--project=api", "--command=echo new >> note.txt", "-p", "review", "--json"
    )
    assert any("No worker is alive" in line for line in run.stderr)
    first = workers.start()
    plan = cli.finish(run, WAITING).json
    first.terminate()
    assert first.wait(30) == 0

    second = workers.start("--metrics-port", port)
    assert cli("apply", plan["id"], "--json").json["processing_state"] == "applied"
    assert remote.read("note.txt") == "old\nnew\n"

    workers.await_message(second, "Applied")
    [line] = [line for line in workers.log(second) if line.get("event") == "applied"]
    assert (line["plan"], line["project"], line["level"]) == (plan["id"], "api", "info")
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        metrics = reply.read().decode().splitlines()
    assert 'cleveragents_events_total{kind="applied"} 1.0' in metrics
    assert 'cleveragents_plans{standing="waiting"} 0.0' in metrics
    assert "cleveragents_database_up 1.0" in metrics


def test_ctrl_c_says_that_the_plan_goes_on(cli, remote):
    run = cli.start("run", "Edit", "--project=api", "--command=true")
    assert any("No worker is alive" in line for line in run.stderr)
    run.send_signal(signal.SIGINT)
    assert "the work goes on elsewhere" in run.stderr.read()
    cli.finish(run, FAILED)


def test_a_frozen_worker_loses_its_plan_and_cannot_write_when_it_wakes(app, remote, workers):
    need_sandbox()
    plan, late = start(app, HELD), workers.start()
    stale = held_in(workers, late)
    late.send_signal(signal.SIGSTOP)
    (stale / "go").touch()
    (held_in(workers, workers.start()) / "go").touch()
    ended = settled(app, plan)

    late.send_signal(signal.SIGCONT)
    late.terminate()
    assert late.wait(30) == 0
    assert app.ledger.get(plan.id) == ended
    assert (ended.processing_state, remote.read("note.txt")) == ("applied", "old\nnew\n")


@pytest.mark.parametrize("colleague_pushes", [False, True])
def test_a_push_still_in_flight_from_a_dead_worker_lands_once(
    app, remote, workers, colleague_pushes
):
    remote.hold_first_push()
    plan, doomed = start(app), workers.start()
    eventually((remote.path / "held").exists)
    intended = app.ledger.get(plan.id).state.intent.result.commit
    doomed.kill()
    if colleague_pushes:
        remote.push("other.txt", "theirs\n")
    workers.start()
    landed = settled(app, plan).state.landed.commit

    (remote.path / "go").touch()
    eventually((remote.path / "hook-ended").exists)
    assert (landed == intended) != colleague_pushes
    assert remote.git("rev-parse main").strip() == landed
    assert remote.subjects().count("Edit") == 1
    eventually(
        lambda: not app.installation.store.database.rows("SELECT id FROM procrastinate_jobs")
    )


def test_a_command_that_had_the_network_is_not_run_again(app, remote, workers):
    plan, doomed = start(app, HELD, network=True), workers.start()
    held_in(workers, doomed)
    doomed.kill()
    doomed.wait()
    with CleverAgents(Settings(home=workers.homes[doomed])):  # Any command there notices.
        plan = app.ledger.get(plan.id)
    assert plan.processing_state == "errored"
    assert "not repeated" in plan.error


def test_a_plan_that_keeps_killing_its_worker_is_given_up(app, remote):
    plan = start(app)
    for restarts in range(6):
        assert (plan.is_runnable, plan.work.restarts) == (True, restarts)
        app.installation.store.owners.release(app.plans.start_strategize(plan.id).state.owner)
        plan = app.plans.get_plan(plan.id)
    assert "started again 5 times" in plan.error


def test_a_worker_drains_on_sigterm_and_is_not_taken_for_dead_meanwhile(app, remote, workers):
    plan, leaving = start(app, HELD), workers.start("--dead-after", 6)
    workspace = held_in(workers, leaving)
    leaving.terminate()
    workers.await_message(leaving, "Finishing")
    other = workers.start()
    steady = "SELECT 1 FROM heartbeats WHERE seen_at - steady_since > 7 HAVING COUNT(*) = 2"
    eventually(lambda: app.installation.store.database.rows(steady), 60)
    (workspace / "go").touch()

    assert leaving.wait(30) == 0
    plan = settled(app, plan)
    assert (plan.processing_state, plan.work.restarts) == ("applied", 0)
    workers.await_message(other, "Applied")


class TestRestart:
    @pytest.fixture
    def server(self, postgres):
        with ThrowawayPostgres(fsync="off") as server:
            yield server

    @pytest.fixture
    def postgres_url(self, server):
        return server.url()

    def test_a_worker_rides_out_a_crash_of_the_database(self, app, remote, workers, server):
        plan, worker = start(app, HELD), workers.start()
        workspace = held_in(workers, worker)
        server.crash()
        (workspace / "go").touch()
        server.start()

        # If the crash cut a transaction short, the phase starts again and is held again.
        def released():
            for workspace in workspaces_holding(workers.homes[worker], "began"):
                (workspace / "go").touch()
            return app.ledger.get(plan.id).phase != "execute"

        eventually(released, 60)
        assert settled(app, plan).processing_state == "applied"
        assert remote.read("note.txt") == "old\nnew\n"
        assert worker.poll() is None


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_worker_on_sqlite_says_what_it_needs(cli):
    assert "CLEVERAGENTS_DATABASE_URL" in cli("worker", code=USAGE).err
