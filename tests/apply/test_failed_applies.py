"""What a plan says, remembers and allows after an Apply that did not land, or landed in part."""

import shlex

import pytest

from cleveragents import CleverAgents, PlanError
from cleveragents.domain.errors import DisconnectedError
from tests.apply.conftest import BOTTOM, TOP
from tests.apply.test_persons_work import CLASH, NOTE, checked
from tests.support import FAILED, POEM

GUARD = "test ! -e broken || { echo it is broken; false; }"


def test_a_failed_recheck_is_stored_and_reaches_revise(app, repo, propose):
    plan = propose('echo "$CLEVERAGENTS_TASK" > said', checks=[GUARD])
    repo.write("broken", "")
    with pytest.raises(PlanError, match="fails on what would land"):
        app.plans.apply_plan(plan)
    assert [check.passed for check in app.plans.get_plan(plan).checks] == [False]
    repo.sh("rm broken")
    revised = app.run(app.plans.revise_plan(plan, "Mend it").id)
    assert b"it is broken" in app.changes.patch(revised)
    assert b"it is broken" not in app.changes.get(revised, 1)[0].after.content


def test_mending_the_files_clears_a_failed_recheck(app, repo, propose):
    plan = propose(NOTE, checks=[GUARD])
    repo.write("broken", "")
    with pytest.raises(PlanError):
        app.plans.apply_plan(plan)
    repo.sh("rm broken")
    assert [check.passed for check in app.plans.apply_plan(plan).checks] == [True]


@pytest.mark.parametrize(
    ("meaning", "landed"), [("anyway", ["my file"]), ("land all", ["my file", "note.txt"])]
)
def test_the_suggested_commands_do_what_they_say(app, cli, repo, propose, meaning, landed):
    propose(f"{NOTE}; touch 'my file'", checks=["grep new note.txt"])
    said = cli("apply", "--only", "my file", code=FAILED).out
    step = next(step for step in said.split("  cleveragents ") if step.strip().endswith(meaning))
    words = shlex.split(step.partition("  ")[0])
    assert cli(*words, "--json").json["landed"]["paths"] == landed


def test_chosen_hunks_outlast_a_failed_apply_and_are_shown_afterwards(app, cli, repo, propose):
    plan = propose(f"{TOP}; {BOTTOM}; {NOTE}", checks=["grep new note.txt"])
    with pytest.raises(PlanError):
        app.plans.apply_plan(plan, hunks={"poem.txt": [0]})
    assert "only part of poem.txt" in cli("show").out
    cli("apply", "--skip-checks")
    assert (repo.read("poem.txt"), repo.read("note.txt")) == (
        POEM.replace("verse 2\n", "agent\n"),
        "old\n",
    )
    shown = cli("show").out
    assert "1 of 2 files (1 in part)" in shown
    assert "1 of 2 hunks applied" in shown
    assert "applied in part" in cli("list", "--all").out


def test_an_unattended_plan_fails_on_a_conflict_and_a_person_can_still_land_it(app, repo):
    plan = app.plans.create_plan("Go", command=TOP, automation_profile="ci", checks=["true"])
    app.ledger.listeners.append(lambda transition: checked(transition) and repo.sh(CLASH))
    plan = app.run(plan.id)
    assert (plan.processing_state, plan.waiting_on) == ("errored", None)
    app.ledger.listeners.clear()
    repo.sh("git checkout -q .")
    assert app.plans.apply_plan(plan.id).processing_state == "applied"


@pytest.mark.parametrize(("verb", "state"), [("cancel", "cancelled"), ("pause", "complete")])
def test_a_plan_can_be_stopped_while_its_checks_run_again(app, repo, propose, verb, state):
    plan = propose(NOTE, checks=["true"])
    repo.write("elsewhere", "1\n")
    stop = getattr(app.plans, f"{verb}_plan")
    app.ledger.listeners.append(lambda transition: checked(transition) and stop(plan))
    assert app.plans.apply_plan(plan).processing_state == state
    assert repo.read("note.txt") == "old\n"


def test_a_kill_after_the_revert_gate_does_not_lose_the_revert(app, repo, configure):
    def die(transition):
        if any(e.decision and e.decision.gate == "revert" for e in transition.events):
            raise DisconnectedError("Killed.")

    configure("after_apply: ['false']")
    plan = app.plans.create_plan("Go", command=NOTE, automation_profile="ci")
    app.ledger.listeners.append(die)
    with pytest.raises(DisconnectedError):
        app.run(plan.id)
    assert repo.read("note.txt") == "new\n"
    with CleverAgents() as next_command:
        assert next_command.ledger.get(plan.id).processing_state == "reverted"
    assert repo.read("note.txt") == "old\n"


@pytest.mark.parametrize("taken", ["cleveragents/{}", "cleveragents"])
def test_a_branch_in_the_way_is_named(app, repo, propose, taken):
    plan = propose(NOTE)
    repo.sh(f"git branch {taken.format(plan)}")
    with pytest.raises(PlanError, match=f"you have a branch named {taken.format(plan)}\\."):
        app.plans.apply_plan(plan, to="branch")


def test_a_cherry_pick_is_known_by_its_ref_and_not_by_a_file(app, repo, propose):
    plan = propose(NOTE)
    repo.sh('echo "$(git rev-parse HEAD) CHERRY_PICK_HEAD" > .git/packed-refs')
    with pytest.raises(PlanError, match="middle of a cherry-pick"):
        app.plans.apply_plan(plan, to="commit")
