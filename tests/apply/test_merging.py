"""Apply and Revert beside the person's own work."""

from pathlib import Path

import pytest

from cleveragents import PlanError
from cleveragents.domain.errors import ConflictError, UsageError
from tests.apply.conftest import BOTTOM, SAVE, TOP
from tests.support import FAILED, POEM


def test_work_of_every_kind_outlives_apply_and_revert(app, repo, propose):
    repo.sh(f"echo .env > .gitignore; {SAVE}; echo stashed > note.txt; git stash -q")
    repo.sh("echo staged > note.txt; git add note.txt; echo unstaged >> note.txt")
    repo.sh("echo untracked > ideas; echo ignored > .env")
    plan = propose(f"{TOP}; cat note.txt ideas > seen; echo agent > .env")
    repo.sh(f"{BOTTOM}; chmod +x poem.txt")
    mine, state = repo.files(), repo.git_state()

    assert app.plans.apply_plan(plan).revision.left_out == (".env",)
    assert repo.files() == mine | {
        "poem.txt": (0o755, mine["poem.txt"][1].replace(b"verse 2\n", b"agent\n")),
        "seen": (0o644, b"staged\nunstaged\nuntracked\n"),
    }
    app.plans.revert_plan(plan)
    assert (repo.files(), repo.git_state()) == (mine, state)


@pytest.mark.parametrize(
    ("agent", "person", "named"),
    [
        (TOP, "sed -i 's/^verse 2$/mine/' poem.txt", "poem.txt"),
        (TOP, "mv poem.txt moved", "poem.txt"),
        ("rm poem.txt", BOTTOM, "poem.txt"),
        ("echo 1 > 'new\nline'", "echo 2 > 'new\nline'", r"new\\nline"),
        ("echo 1 > new", "mkdir new; echo 2 > new/mine", "new/mine"),
        ("mkdir d; echo 1 > d/f", "mkdir ../outside; ln -s ../outside d", "d is in the way"),
        (r"printf '\0' >> poem.txt", TOP, "binary"),
        (r"sed -i 's/$/\r/' poem.txt", BOTTOM, "same lines"),
        (r"sed -i '2s/$/\r/' poem.txt", rf"{BOTTOM}; sed -i 's/$/\r/' poem.txt", "line ends"),
        (TOP, r"sed -i 's/^verse 2$/mine/; s/$/\r/' poem.txt", "same lines"),
        (r"printf 'one\r\n' > new", "echo one > new", "a different file"),
    ],
)
def test_a_conflict_writes_nothing_and_offers_retry(app, repo, propose, agent, person, named):
    plan = propose(f"echo 1 > a; rm note.txt; {agent}")
    digest = app.plans.get_plan(plan).digest
    repo.sh(person)
    mine = repo.files()
    with pytest.raises(ConflictError, match=f"{named}.*Nothing was applied.*retry the plan"):
        app.plans.apply_plan(plan)
    assert (repo.files(), app.plans.get_plan(plan).digest) == (mine, digest)


def test_a_change_follows_line_ends_that_git_has_converted_since(app, repo, propose):
    check_out_again = f"{SAVE}; rm *.txt; git -c core.autocrlf=true checkout ."
    plan = propose(f"{TOP}; echo new > new.txt; rm note.txt")
    repo.sh(f"{BOTTOM}; {check_out_again}")
    mine = repo.files()

    app.plans.apply_plan(plan)
    assert repo.read("poem.txt").split("\r\n")[1::36] == ["agent", "mine"]
    repo.sh(f"git config core.autocrlf true; {check_out_again}")
    assert repo.read("new.txt") == "new\r\n"
    app.plans.revert_plan(plan)
    assert repo.files() == mine


def test_an_agents_new_line_ends_are_never_dropped(app, repo, propose):
    repo.write("poem.txt", f"{POEM}odd\r\n")
    plan = propose(rf"{TOP}; sed -i 's/\r*$/\r/' poem.txt")
    repo.write("poem.txt", POEM)
    with pytest.raises(ConflictError, match="line ends"):
        app.plans.apply_plan(plan)


@pytest.mark.parametrize("command", [TOP, "echo new > new.txt", "rm poem.txt", "chmod +x poem.txt"])
@pytest.mark.parametrize(
    ("away", "place", "back"),
    [
        ("git stash -qu; echo later > note.txt; git stash -q", "stash@{1}", "git stash pop -q 1"),
        (f"git switch -qc topic; {SAVE}; git switch -q main", "topic", "git switch -q topic"),
    ],
)
def test_revert_waits_for_a_change_that_was_put_away(
    app, repo, propose, command, away, place, back
):
    mine, plan = repo.files(), app.plans.apply_plan(propose(command)).id
    repo.sh(away)
    with pytest.raises(PlanError, match="Nothing was reverted") as refused:
        app.plans.revert_plan(plan)
    assert place in refused.value.message
    repo.sh(back)
    app.plans.revert_plan(plan)
    assert repo.files() == mine


def test_a_change_that_was_undone_by_hand_counts_as_reverted(app, repo, propose):
    plan = app.plans.apply_plan(propose(TOP)).id
    repo.sh(f"git checkout -q .; {BOTTOM}; git stash -q")
    assert app.plans.revert_plan(plan).processing_state == "reverted"


@pytest.mark.parametrize(
    ("to", "since"),
    [
        ("commit", "git commit -q --amend -m Better; git switch -q main"),
        ("branch", "git merge -q --squash cleveragents/PLAN; git commit -qm Squashed"),
        ("branch", "git merge -q --squash cleveragents/PLAN; git mv new moved"),
        ("files", "echo more >> new; sed -i 's/^agent$/mine/' poem.txt; git stash -qu"),
        ("branch", "git branch -m cleveragents/PLAN renamed"),
    ],
)
def test_revert_is_refused_while_a_rewritten_commit_keeps_the_change(app, repo, propose, to, since):
    repo.sh("git switch -qc topic")
    plan = app.plans.apply_plan(propose(f"{TOP}; echo new > new"), to=to).id
    repo.sh(since.replace("PLAN", plan))
    state = repo.git_state()
    with pytest.raises(PlanError, match="Nothing was reverted"):
        app.plans.revert_plan(plan)
    assert repo.git_state() == state


def test_a_branch_is_reverted_though_its_files_have_moved_on_without_it(app, repo, propose):
    plan = app.plans.apply_plan(propose(f"{TOP}; rm note.txt; touch new"), to="branch").id
    repo.sh(f"{BOTTOM}; rm note.txt; {SAVE}")
    app.plans.revert_plan(plan)
    assert repo.sh("git branch") == "* main\n"


def test_revert_names_what_it_may_have_left_behind(app, cli, repo, propose):
    app.plans.apply_plan(propose(f"{TOP}; echo new > new.txt"))
    repo.sh("git add poem.txt; mv new.txt moved.txt")
    said = cli("revert").err
    assert "Nothing to undo in new.txt" in said
    assert "What you staged in poem.txt stays staged" in said


@pytest.mark.parametrize("choice", [{"only": []}, {"hunks": {}}])
def test_a_choice_of_nothing_is_not_taken_for_everything(app, repo, propose, choice):
    plan = propose(f"{TOP}; echo new > note.txt")
    with pytest.raises(UsageError, match="Nothing was chosen"):
        app.plans.apply_plan(plan, **choice)
    assert app.plans.apply_plan(plan, only=[Path("note.txt")]).state.landed.paths == ("note.txt",)


def test_retry_after_a_conflict_works_on_todays_files(cli, repo, propose):
    propose("echo agent >> note.txt")
    repo.write("note.txt", "mine\n")
    refused = cli("apply", code=FAILED)
    assert "note.txt" in refused.out + refused.err
    cli("retry", code=None)
    cli("apply")
    assert repo.read("note.txt") == "mine\nagent\n"


def test_a_revert_that_conflicts_leaves_everything_and_can_be_tried_again(app, repo, propose):
    plan = app.plans.apply_plan(propose(f"{TOP}; echo 1 > new")).id
    repo.write("new", "built on\n")
    mine = repo.files()
    with pytest.raises(ConflictError, match=r"new.*Nothing was reverted"):
        app.plans.revert_plan(plan)
    assert repo.files() == mine
    repo.sh("rm new")
    assert (app.plans.revert_plan(plan).error, repo.read("poem.txt")) == (None, POEM)


def test_revert_keeps_an_edit_that_the_person_had_made_too(app, repo, propose):
    plan = propose(f"{TOP}; echo 1 > new")
    repo.sh(TOP)
    mine = repo.files()
    app.plans.revert_plan(app.plans.apply_plan(plan).id)
    assert repo.files() == mine


def test_a_new_file_that_git_has_checked_out_again_can_be_reverted(app, repo, propose):
    plan = app.plans.apply_plan(propose("echo 1 > new"), to="commit").id
    repo.sh("umask 002; rm new; git checkout -q new")
    app.plans.revert_plan(plan)
    assert "new" not in repo.files()


def test_only_takes_paths_and_folders_and_leaves_the_rest_to_read(app, repo, propose):
    plan = propose(f"{TOP}; mkdir d dd; echo 1 | tee d/f dd/f")
    with pytest.raises(UsageError, match="nope is not part of the change"):
        app.plans.apply_plan(plan, only=["nope"])
    applied = app.plans.apply_plan(plan, only=["d"])
    assert sorted(repo.files()) == ["d/f", "note.txt", "poem.txt"]
    assert b"+agent" in app.changes.patch(applied)


def test_only_takes_both_halves_of_a_file_that_became_a_folder(cli, repo, propose):
    propose(f"{TOP}; rm note.txt; mkdir note.txt; echo 1 > note.txt/f")
    cli("apply", "--only", "note.txt")
    assert (repo.read("note.txt/f"), repo.read("poem.txt")) == ("1\n", POEM)


@pytest.mark.parametrize("to", ["files", "commit"])
def test_chosen_hunks_land_and_revert_alone(app, repo, propose, to):
    plan = propose(f"sed -i 1d poem.txt; printf end >> poem.txt; {TOP}; echo 1 > new")
    with pytest.raises(UsageError, match="2 hunks"):
        app.plans.apply_plan(plan, hunks={"poem.txt": [2]})
    before = repo.files()
    app.plans.apply_plan(plan, hunks={"poem.txt": [1]}, to=to)
    assert repo.files() == before | {"poem.txt": (0o644, f"{POEM}end".encode())}
    app.plans.revert_plan(plan)
    assert repo.files() == before


def times_checked(app, plan):
    return sum(event.kind == "checked" for event in app.ledger.events(plan))


@pytest.mark.parametrize(
    ("recheck", "person", "choice", "runs"),
    [
        ("always", "touch poem.txt", {}, 1),
        ("always", ":", {"to": "branch"}, 1),
        ("always", "echo 1 > elsewhere", {}, 2),
        ("always", "echo 1 > elsewhere", {"skip_checks": True}, 1),
        ("touched", "echo 1 > elsewhere", {}, 1),
        ("touched", BOTTOM, {}, 2),
        ("touched", ":", {"only": ["new"]}, 2),
    ],
)
def test_checks_run_again_only_on_what_they_have_not_seen(
    app, repo, propose, configure, recheck, person, choice, runs
):
    configure(f"recheck: {recheck}")
    plan = propose(f"{TOP}; echo 1 > new", checks=["test -f new && echo 1 > litter"])
    repo.sh(person)
    app.plans.apply_plan(plan, **choice)
    assert (times_checked(app, plan), "litter" in repo.files()) == (runs, False)


def test_a_part_that_fails_the_checks_does_not_land(app, repo, propose):
    plan = propose("echo 1 | tee a b", checks=["cmp a b"])
    with pytest.raises(PlanError, match="`cmp a b` fails on what would land"):
        app.plans.apply_plan(plan, only=["a"])
    assert "a" not in repo.files()
    assert app.plans.apply_plan(plan, only=["."]).state.landed.paths == ("a", "b")


@pytest.mark.parametrize("recheck", ["always", "touched"])
def test_a_branch_is_checked_without_the_work_that_it_will_lack(
    app, repo, propose, configure, recheck
):
    configure(f"recheck: {recheck}")
    repo.write("uncommitted", "1\n")
    plan = propose(TOP, checks=["test -f uncommitted"])
    with pytest.raises(PlanError, match="fails on what would land"):
        app.plans.apply_plan(plan, to="branch")
    assert repo.sh("git branch") == "* main\n"
