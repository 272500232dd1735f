"""An ACP agent and a plugged-in one, through the installed command."""

import json
import signal

import pytest

from cleveragents import Watcher
from tests.acp.script import PROPOSE, RENEW, edit, run, say
from tests.support import FAILED, WAITING, eventually, need_sandbox

PLUGIN = """
from cleveragents.domain.agent import Strategy

class Shouter:
    def strategize(self, job):
        return Strategy("Shout the note", paths=("note.txt",))

    def execute(self, job):
        job.sandbox.run("echo OLD > note.txt", timeout_seconds=job.supervisor.seconds_left())
        return "Shouted."
"""


@pytest.fixture
def task(script, configure):
    need_sandbox()
    configure(json.dumps({"agents": {"scripted": script.spec}}))
    return ("run", "Renew the note", "--agent", "scripted", "--json", "--automation-profile")


def test_a_step_waits_with_no_process_and_the_work_goes_on(cli, repo, script, task):
    count = run("echo once >> count")
    script.write(PROPOSE, [RENEW, count], [count, say("Done.")], loads=True)
    assert cli(*task, "supervised", code=WAITING).json["waiting_on"] == "create_tool"
    assert cli("execute", "--json", code=WAITING).json["waiting_on"] == "run_command"
    assert cli("approve", "--json", code=WAITING).json["files"] == ["count", "note.txt"]
    assert repo.read("note.txt") == "old\n"
    cli("apply")
    assert (repo.read("note.txt"), repo.read("count")) == ("new\n", "once\n")


def test_a_failed_check_goes_back_to_the_agent(cli, repo, script, task):
    script.write(PROPOSE, [edit("note.txt", "old\n", "wrong\n")], [RENEW])
    cli(*task, "full-auto", "--check", "grep new note.txt || { echo Not renewed; false; }")
    assert "Not renewed\n" in script.prompts[2]
    assert repo.read("note.txt") == "new\n"


def test_cancelling_the_plan_cancels_the_turn(cli, script, task):
    script.write([["shell", f"touch {script.folder}/started"], ["idle"]])
    running = cli.start(*task, "review")
    eventually((script.folder / "started").exists)
    cli("cancel")
    assert cli.finish(running, FAILED).json["processing_state"] == "cancelled"
    assert script.heard("session/cancel")


def test_an_interrupt_cancels_the_turn_and_the_plan_can_be_retried(cli, script, task):
    script.write([["shell", f"touch {script.folder}/started"], ["idle"]], PROPOSE)
    running = cli.start(*task, "manual")
    eventually((script.folder / "started").exists)
    running.send_signal(signal.SIGINT)
    cli.finish(running)
    assert script.heard("session/cancel")
    assert cli("retry", "--json", code=WAITING).json["waiting_on"] == "create_tool"


def test_another_package_can_plug_in_an_agent(cli, repo, tmp_path, configure):
    need_sandbox()
    metadata = tmp_path / "site" / "shouter-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: shouter\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[cleveragents.agents]\nshouter = shouter:Shouter\n")
    (metadata.parent / "shouter.py").write_text(PLUGIN)
    options = ("--agent", "shouter", "--automation-profile", "full-auto")
    cli("run", "Shout", *options, env={"PYTHONPATH": str(metadata.parent)})
    assert repo.read("note.txt") == "OLD\n"


def tool(**call):
    return ["tool", call, "true"]


@pytest.mark.parametrize(
    ("gate", "usual", "other"),
    [
        (
            "run_command",
            tool(kind="other", title="query", rawInput={"sql": "select 1"}),
            tool(kind="other", title="query", rawInput={"sql": "drop table users"}),
        ),
        (
            "edit_file",
            tool(kind="delete", locations=[{"path": "note.txt"}]),
            tool(kind="delete", locations=[{"path": "note.txt"}, {"path": "package.json"}]),
        ),
    ],
)
@pytest.mark.usefixtures("task")
def test_a_record_earned_with_one_step_does_not_cover_a_graver_one(app, script, gate, usual, other):
    class Approver(Watcher):
        def question(self, plan):
            asked.append(plan.state.question.step)
            app.plans.approve_plan(plan.id)

    asked = []
    app.profiles.create_profile({"name": "team/earned", "extends": "review", gate: 0.7})
    script.write(PROPOSE, [*[usual] * 4, other, say("Done.")])
    plan = app.plans.create_plan("Work", agent="scripted", automation_profile="team/earned")
    app.run(plan.id, Approver())
    assert (len(asked), len(set(asked))) == (4, 2)


def test_a_later_session_hears_of_a_step_that_was_denied(cli, script, task):
    script.write(PROPOSE, [run("rm note.txt")], [run("ls")], [say("Done.")])
    cli(*task, "supervised", code=WAITING)
    for answer in (["execute"], ["deny", "Never delete the note"], ["approve"]):
        cli(*answer, code=WAITING)
    assert "rm note.txt (refused: Never delete the note)" in script.prompts[-1]
