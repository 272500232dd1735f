"""What is captured, what the checks see and what lands are one and the same."""

import pytest

from cleveragents import PlanError
from tests.apply.conftest import SAVE, SUBMODULE, TOP


def run(app, command, *checks):
    plan = app.plans.create_plan("Go", command=command, checks=checks, automation_profile="review")
    return app.run(plan.id)


@pytest.mark.parametrize("path", ["note.txt", "poem.txt", "new"])
def test_a_check_cannot_mend_files_for_the_next_one(app, path):
    mend, look = f"echo mended > {path}", f"grep mended {path}"
    plan = run(app, f"{TOP}; echo 1 > new", mend, look)
    assert [check.passed for check in plan.checks] == [True, False]
    assert any(f"rewrote {path}" in event.message for event in app.ledger.events(plan.id))


def test_nor_can_it_when_the_checks_run_again(app, repo, propose):
    plan = propose(TOP, checks=["echo old > note.txt", "grep old note.txt"])
    repo.write("note.txt", "mine\n")
    with pytest.raises(PlanError, match="fails on what would land"):
        app.plans.apply_plan(plan)


def test_a_check_can_build_for_the_next_one(propose):
    assert propose(TOP, checks=["mkdir out; echo 1 > out/program", "test -f out/program"])


def test_what_a_check_left_among_vendored_sources_does_not_join_a_repair(app, repo):
    repo.write("vendor/lib.c", "1\n")
    plan = app.plans.create_plan(
        "Go", model="test", automation_profile="review", checks=["touch vendor/litter; false"]
    ).id
    app.plans.start_strategize(plan)
    app.plans.complete_strategize(plan)
    app.plans.start_execute(plan)
    tree = app.plans.workspace(plan)
    (tree / "new").touch()
    assert app.plans.complete_execute(plan).waiting_on == "repair"
    assert [path.name for path in (tree / "vendor").iterdir()] == ["lib.c"]


def test_checks_do_not_pass_on_an_empty_folder_that_will_not_land(app):
    plan = run(app, f"{TOP}; mkdir -p out/logs", "test -d out")
    assert (plan.processing_state, plan.revision.left_out) == ("errored", ("out/",))


@pytest.mark.parametrize("command", ["rm old/f", "rm -r old"])
def test_checks_never_see_a_folder_that_the_change_empties(app, repo, propose, command):
    repo.write("old/f", "1\n")
    plan = propose(command, checks=["test ! -e old"])
    repo.write("elsewhere", "1\n")
    app.plans.apply_plan(plan)
    assert not (repo.path / "old").exists()


def test_a_new_folder_is_not_called_left_out_for_one_ignored_file(app, repo):
    repo.write(".gitignore", "*.log\n")
    plan = run(app, "mkdir new; touch new/code new/a.log")
    assert (plan.files, plan.revision.left_out) == (["new/code"], ("new/a.log",))


def test_an_agents_edit_to_a_file_that_setup_made_lands(app, repo, propose, configure):
    configure("setup: echo made | tee edited rewritten removed; mkdir empty")
    command = "echo agent >> edited; echo made > rewritten; rm removed"
    plan = app.plans.apply_plan(propose(command, checks=["grep agent edited && test -d empty"]))
    assert (plan.files, repo.read("edited")) == (["edited"], "made\nagent\n")
    assert sum(event.kind == "checked" for event in app.ledger.events(plan.id)) == 1


def test_new_work_lands_in_a_vendor_folder_that_held_only_ignored_files(app, repo):
    repo.sh(r"printf '*.o\n/vendor/bundle\n' > .gitignore; mkdir -p vendor/bundle")
    repo.sh("touch vendor/old.o vendor/bundle/gem")
    assert run(app, "mkdir -p vendor; cp vendor/bundle/gem vendor/new.c").files == ["vendor/new.c"]


def test_a_submodule_has_its_own_ignore_rules(app, repo):
    repo.sh(f"{SUBMODULE}; echo '*.c' > .gitignore; {SAVE}; echo '*.o' > lib/.gitignore")
    plan = run(app, "touch new.c lib/new.c lib/new.o")
    assert (plan.files, plan.revision.left_out) == (["lib/new.c"], ("lib/new.o", "new.c"))


@pytest.mark.parametrize("mark", ["--skip-worktree", "--assume-unchanged"])
def test_a_branch_is_checked_without_edits_that_are_hidden_from_git(app, repo, propose, mark):
    repo.sh(f"git update-index {mark} note.txt; echo mine > note.txt")
    with pytest.raises(PlanError, match="fails on what would land"):
        app.plans.apply_plan(propose(TOP, checks=["grep mine note.txt"]), to="branch")


def test_attributes_in_the_change_hide_none_of_its_lines(app, repo):
    repo.write(".gitattributes", "* -diff\n")
    plan = run(app, f"{TOP}; echo '* binary' >> .gitattributes")
    assert b"\n+agent\n" in app.changes.patch(plan, binary=False)
