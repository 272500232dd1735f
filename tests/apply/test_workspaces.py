"""Workspaces, what a change may hold, and what is collected."""

import os
import shutil
import time
from unittest import mock

import pytest

from cleveragents import PlanError
from cleveragents.services.housekeeping import DAY_SECONDS, KEEP_DAYS_UNASKED
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.pool import PER_PROJECT, Need, Pool
from tests.apply.conftest import BOTTOM, SAVE, TOP
from tests.support import POEM, need_sandbox


def workspaces(app):
    return list(app.installation.folder.glob("workspaces/*/*"))


def run(app, command, **options):
    plan = app.plans.create_plan("Go", command=command, automation_profile="full-auto", **options)
    return app.run(plan.id)


def test_a_change_outlives_its_workspace_and_the_projects_gc(app, repo, propose):
    repo.sh("echo staged >> poem.txt; git add -A")
    plan = propose(TOP, checks=["grep agent poem.txt"])
    repo.sh(f"git reset -q; {BOTTOM}; git reflog expire --expire=now --all; git gc -q --prune=now")
    shutil.rmtree(app.installation.folder / "workspaces")
    app.plans.apply_plan(plan)
    assert {"agent", "mine", "staged"} <= set(repo.read("poem.txt").split())


def test_edits_made_while_the_agent_works_are_not_taken_for_its_own(app, repo):
    repo.sh("echo unsaved >> poem.txt")
    plan = app.plans.create_plan("Go", command="true", automation_profile="review").id
    app.plans.start_strategize(plan)
    app.plans.complete_strategize(plan)
    app.plans.start_execute(plan)
    repo.sh(f"cd {app.plans.workspace(plan)}; {TOP}; rm note.txt")
    repo.sh(f"{BOTTOM}; echo 1 > new; rm note.txt; git gc -q --prune=now")
    app.housekeeping.collect(0, unapplied=True)
    assert app.plans.complete_execute(plan).files == ["note.txt", "poem.txt"]
    app.plans.apply_plan(plan)
    assert {"agent", "mine", "unsaved"} <= set(repo.read("poem.txt").split())


def test_a_reused_workspace_holds_nothing_of_the_last_plan(app, repo, propose):
    need_sandbox()
    repo.sh(f"echo '*.log' > .gitignore; mkdir d e; echo 1 | tee d/f e/f; {SAVE}")
    look = (
        "(find . $HOME -name .git -prune -o -printf '%p %y %m\\n' | sort; cat note.txt d/f;"
        "git config -l --local; git for-each-ref; ls .git .git/info) > seen 2>&1; true"
    )
    first = app.changes.get(app.plans.get_plan(propose(look)))
    propose(
        "git config alias.x y; git tag left; mkdir -p .git/hooks empty; touch .git/hooks/h a.log;"
        "touch -r note.txt t; echo OLD > note.txt; touch -r t note.txt; git init -q inner;"
        "mkfifo pipe; rm -r d; ln -s .. d; chmod 500 e; touch $HOME/left"
    )
    assert app.changes.get(app.plans.get_plan(propose(look))) == first
    assert len(workspaces(app)) == 1


def test_the_files_that_a_project_needs_are_provided_and_never_land(app, repo, propose):
    repo.sh(r"printf '.env\n*.egg-info/\n' > .gitignore; echo .env > .worktreeinclude")
    repo.sh("echo key > .env; mkdir -p a.egg-info/in; echo built > a.egg-info/in/f")
    plan = propose("cat .env a.egg-info/in/f > note.txt; : > .gitignore; echo agent > .env")
    assert app.plans.apply_plan(plan).files == [".gitignore", "note.txt"]
    assert (repo.read("note.txt"), repo.read(".env")) == ("key\nbuilt\n", "key\n")


def test_a_full_pool_spares_work_that_a_killed_runner_had_not_stored(repo, tmp_path):
    pool, checkout = Pool(tmp_path / "pool", lambda claim: Need.CONVENIENT), Checkout(repo.path)
    with pytest.raises(KeyboardInterrupt), pool.take(checkout, "killed") as unstored:
        raise KeyboardInterrupt
    taken = set()
    for number in range(2 * PER_PROJECT):
        with pool.take(checkout, str(number)) as workspace:
            taken.add(workspace.folder)
            os.utime(unstored.folder)
    assert (len(taken), unstored.folder in taken) == (PER_PROJECT - 1, False)


def test_what_a_killed_check_wrote_is_no_part_of_the_change(app, repo):
    plan = app.plans.create_plan(
        "Go", model="test", automation_profile="review", checks=["touch litter"]
    ).id
    app.plans.start_strategize(plan)
    app.plans.complete_strategize(plan)
    app.plans.start_execute(plan)
    (app.plans.workspace(plan) / "new").touch()

    def interrupt(transition):
        if any(event.kind == "checked" for event in transition.events):
            app.ledger.listeners.clear()
            raise KeyboardInterrupt

    app.ledger.listeners.append(interrupt)
    with pytest.raises(KeyboardInterrupt):
        app.plans.complete_execute(plan)
    app.plans.retry_plan(plan)
    app.plans.start_execute(plan)
    assert app.plans.complete_execute(plan).files == ["new"]


@pytest.mark.parametrize("command", ["truncate -s 50G large", "rm large"])
def test_a_change_over_the_limit_is_refused_by_its_largest_paths(app, repo, command):
    repo.write("large", bytes(2 << 20))
    plan = run(app, f"{TOP}; {command}", max_change_mb=1)
    assert "over the limit of 1 MB. Largest: large (" in plan.error
    assert repo.read("poem.txt") == POEM


def test_large_files_that_end_as_they_began_do_not_count(app, repo):
    repo.write("large", bytes(2 << 20))
    assert run(app, f"{TOP}; touch large", max_change_mb=1).state.landed.paths == ("poem.txt",)


def test_a_higher_limit_lets_the_change_through(app, repo):
    plan = run(app, "truncate -s 2M large", max_change_mb=1)
    assert app.run(app.plans.retry_plan(plan.id, max_change_mb=3).id).state.landed.paths == (
        "large",
    )


@pytest.mark.parametrize(
    "command", ["echo 1 > keys/new", "mv keys open", "rm -r keys; ln -s . keys"]
)
def test_nobody_can_land_a_forbidden_path(app, repo, configure, command):
    configure("forbidden_paths: [keys/]")
    repo.write("keys/id", "1\n")
    before, plan = repo.files(), run(app, f"{TOP}; {command}", checks=["false"])
    assert "forbids: keys/" in plan.error
    with pytest.raises(PlanError):
        app.plans.apply_plan(plan.id, skip_checks=True)
    assert repo.files() == before


def test_gc_takes_landed_changes_and_never_unapplied_work(app, cli, repo, propose):
    plans = app.plans
    waiting = propose(TOP)
    errored = run(app, "echo 1 > a", checks=["false"]).id
    shelved = [
        plans.reject_plan(propose("echo 1 > b")).id,
        plans.apply_plan(propose("echo 1 | tee c d"), only=["c"]).id,
        plans.revert_plan(run(app, "echo 1 > e").id).id,
    ]
    landed = run(app, "echo 1 > f").id

    assert cli("gc", "--json").json == {"workspaces": 2, "clones": 0, "changes": 0}
    assert app.housekeeping.collect(0).changes == 1
    assert all(app.changes.get(plans.get_plan(plan)) for plan in (waiting, errored, *shelved))
    with pytest.raises(PlanError, match="collected"):
        plans.revert_plan(landed)

    assert app.housekeeping.collect(0, unapplied=True).changes == len(shelved)
    assert app.changes.get(plans.get_plan(errored))
    assert plans.apply_plan(waiting).state.landed.paths == ("poem.txt",)


def test_old_changes_go_without_gc(app, repo, propose):
    landed, waiting = run(app, "echo 1 > f").id, propose(TOP)
    later = time.time() + (KEEP_DAYS_UNASKED + 1) * DAY_SECONDS
    with mock.patch("time.time", return_value=later):
        run(app, "true")
    assert [app.plans.get_plan(plan).state.collected for plan in (landed, waiting)] == [True, False]
    assert workspaces(app) == []


DEEP = "for _ in range(1100): os.mkdir('d' * {}); os.chdir('d' * {})"


@pytest.mark.parametrize(
    "wreck",
    [
        *(f'cd tree; python -c "import os\n{DEEP.format(size, size)}"' for size in (1, 9)),
        f'cd scratch; python -c "import os\n{DEEP.format(1, 1)}"',
        r"printf '\377\0' > claim",
        "rm claim; mkdir claim at-work",
        "rm -r tree snapshot; touch tree; mkdir snapshot",
        "touch originals/.DS_Store ../.DS_Store ../../.DS_Store",
    ],
)
@pytest.mark.parametrize("gc_first", [False, True])
def test_a_wrecked_workspace_harms_neither_later_plans_nor_gc(app, repo, wreck, gc_first):
    run(app, "true")
    repo.sh(f"cd {workspaces(app)[0]}; {wreck}")
    if gc_first:
        assert app.housekeeping.collect(0).workspaces == 1
    repo.write("later", "1\n")
    assert run(app, TOP).processing_state == "applied"
    assert app.housekeeping.collect(0).workspaces == 1
