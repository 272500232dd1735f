"""`after_apply` commands, and the revert gate that their failure opens."""

import os
import signal

import pytest

from cleveragents import PlanError
from tests.apply.conftest import TOP
from tests.support import FAILED, POEM, WAITING, eventually


def test_commands_run_in_the_checkout_once_the_change_is_there(app, repo, propose, configure):
    configure("after_apply: [grep agent poem.txt > ../saw, echo second >> ../saw]")
    assert app.plans.apply_plan(propose(TOP)).error is None
    assert repo.read("../saw") == "agent\nsecond\n"


@pytest.mark.parametrize(("answer", "state"), [("approve", "reverted"), ("reject", "applied")])
def test_a_failure_asks_whether_to_revert(app, cli, repo, propose, configure, answer, state):
    configure("after_apply: [echo broken; false, touch never]")
    plan = propose(TOP)
    assert "broken" in cli("apply", code=WAITING).out
    assert app.plans.get_plan(plan).waiting_on == "revert"
    cli(answer)
    after = app.plans.get_plan(plan)
    assert (after.processing_state, after.waiting_on) == (state, None)
    assert (repo.read("poem.txt") == POEM, "never" in repo.files()) == (state == "reverted", False)


@pytest.mark.parametrize("to", ["files", "commit"])
def test_ci_reverts_by_itself_and_fails(cli, repo, configure, to):
    configure(f"after_apply: ['false']\napply_to: {to}")
    ran = cli("run", "Go", "--command", TOP, "--automation-profile", "ci", "--json", code=FAILED)
    assert (ran.json["processing_state"], "`false`" in ran.json["error"]) == ("reverted", True)
    assert (repo.read("poem.txt"), repo.sh("git status -s")) == (POEM, "")


def test_an_automatic_revert_that_conflicts_gives_both_reasons(app, repo, configure):
    configure("after_apply: [sed -i s/agent/built/ poem.txt; false]")
    plan = app.run(app.plans.create_plan("Go", command=TOP, automation_profile="ci").id)
    assert (plan.processing_state, "built" in repo.read("poem.txt")) == ("applied", True)
    assert "After Apply" in plan.error
    assert "Nothing was reverted" in plan.error


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_command_is_reported_and_not_run_again(
    app, cli, repo, propose, configure, how
):
    command = "echo ran >> ../ran; touch ../in; while kill -0 $PPID; do sleep 0.05; done"
    configure(f"after_apply: ['{command}']")
    plan = propose(TOP)
    applying = cli.start("apply")
    eventually((repo.path / "../in").exists)
    os.killpg(applying.pid, how)
    assert cli.finish(applying).code != 0
    after = app.plans.get_plan(plan)
    assert (after.processing_state, "may not have run" in after.error) == ("applied", True)
    app.plans.revert_plan(plan)
    assert (repo.read("../ran"), repo.read("poem.txt")) == ("ran\n", POEM)


def test_a_revert_that_conflicts_still_says_why_it_was_wanted(app, repo, propose, configure):
    configure("after_apply: ['false']")
    plan = app.plans.apply_plan(propose("echo new > note.txt")).id
    repo.write("note.txt", "mine\n")
    for _ in range(2):
        with pytest.raises(PlanError, match="note"):
            app.plans.revert_plan(plan)
    assert app.plans.get_plan(plan).error.count("After Apply, `false` exited with 1") == 1
