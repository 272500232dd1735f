"""An answer with no digest is for what the command line last showed that person."""

import time
from unittest import mock

import pytest

from tests.support import FAILED, WAITING

COPY = ("run", "Copy", "--command", "cp note.txt copy.txt", "--json")


def redone(app, repo, plan):
    repo.write("note.txt", "unseen\n")
    app.run(app.plans.retry_plan(plan, by="colleague").id)


@pytest.mark.parametrize("answer", [["apply"], ["approve"], ["reject"], ["revise", "More"]])
def test_an_answer_to_a_change_that_has_been_replaced_is_refused(app, cli, repo, answer):
    plan = cli(*COPY, "-p", "review", code=WAITING).json["id"]
    redone(app, repo, plan)
    cli("list")
    cli("pause")
    assert f"cleveragents diff {plan}" in cli(*answer, code=FAILED).err
    cli("diff")
    cli("apply")
    assert repo.read("copy.txt") == "unseen\n"


def test_each_person_has_their_own_memory(app, cli, repo):
    plan = cli(*COPY, "-p", "review", code=WAITING).json["id"]
    redone(app, repo, plan)
    cli("show", env={"USER": "colleague"})
    cli("apply", code=FAILED)
    assert "not been shown" in cli("apply", env={"USER": "newcomer"}, code=FAILED).err
    cli("apply", plan, env={"USER": "newcomer"})


def test_reading_one_file_of_a_new_version_is_not_reading_that_version(app, cli, repo):
    plan = cli(*COPY, "-p", "review", code=WAITING).json["id"]
    redone(app, repo, plan)
    cli("diff", "--only", "copy.txt")
    cli("apply", code=FAILED)
    assert "Change (revision 2)" in cli("show").out


def test_the_same_change_made_again_needs_no_second_reading(app, cli):
    plan = cli(*COPY, "-p", "review", code=WAITING).json["id"]
    app.run(app.plans.retry_plan(plan).id)
    assert cli("apply", "--json").json["processing_state"] == "applied"


def test_a_yes_to_the_strategy_is_no_yes_to_the_change(app, cli):
    plan = cli(*COPY, code=WAITING).json["id"]
    app.run(app.plans.execute_plan(plan, by="colleague").id)
    assert "last shown" in cli("approve", code=FAILED).err


def test_a_clock_that_was_set_back_blocks_nothing(app, cli):
    with mock.patch("time.time", return_value=time.time() + 3600):
        app.run(app.plans.create_plan("Edit", command="touch x", automation_profile="review").id)
    assert cli("apply", "--json").json["processing_state"] == "applied"
