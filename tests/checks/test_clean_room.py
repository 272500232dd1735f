"""The checks judge what lands, and nothing else of the agent's."""

import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from cleveragents import PlanError
from tests.apply.test_persons_work import checked, once
from tests.support import FAILED, need_sandbox

NOTE = "echo new > note.txt"


@pytest.mark.parametrize(
    "check", ["grep old note.txt &> /dev/null", "false\ntrue", "false | tail", "source missing"]
)
def test_any_failing_part_fails_a_check(run, check):
    assert run(NOTE, check, profile="ci").checks[0].passed is False


def test_setup_and_after_apply_are_strict_too(run, configure):
    configure("setup: false | cat")
    assert "setup command" in run(NOTE).error
    configure("after_apply: ['false | cat']")
    assert run(NOTE, profile="ci").processing_state == "reverted"


def test_a_failure_that_is_only_sigpipe_is_explained(run):
    assert "SIGPIPE" in run(NOTE, "yes | head -1").checks[0].output


LITTER = (
    "echo more >> note.txt",
    "echo 1 > new; git add new; git commit -qm new",
    "git commit -qam wip",
    "git stash -uq",
    "git tag mine; git config alias.st status",
    "echo new >> .git/info/exclude",
    "git update-index --assume-unchanged note.txt",
    "echo 1 > /tmp/left; ln -sf /tmp/left link",
    "mkdir -p nested; cd nested; git init -q; echo 1 > inner",
    "echo 1 > ignored",
    "mkdir -p empty/deeper",
    "echo patched > node_modules/pad",
    "rm -f node_modules/pad",
    "mkdir -p vendor; echo 1 > vendor/new",
    "echo forged > build/product",
    "rm -rf build/*",
    "mkdir -p dist; echo 1 > dist/new",
    "echo 1 > beside.o",
    "echo changed > private",
    "echo 1 > ~/.profile",
    "chmod 700 .",
    "chmod +x poem.txt",
    "rm -f poem.txt",
    """echo '{"version": "2"}' > package.json""",
)
# Everything that a check can see.
SURVEY = """{
    find . -name .git -prune -print -o -type d -print -o -printf '%p %m %l\\n' | sort
    find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum
    git status -s; git for-each-ref; git stash list; git diff HEAD
    git config --local alias.st || true
    cat link /tmp/left ~/.profile 2>/dev/null || true
} | cksum"""


@settings(
    max_examples=int(os.environ.get("EXAMPLES", 25)),
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(litter=st.lists(st.sampled_from(LITTER), min_size=2, max_size=10))
def test_a_verdict_equals_the_verdict_on_a_fresh_copy_of_what_lands(
    app, repo, run, configure, litter
):
    need_sandbox()
    pristine = repo.path.with_name("pristine")
    if not pristine.exists():
        configure("limits: {evidence_seconds: 0}")
        repo.write(".gitignore", "ignored\nnode_modules\nvendor\nbuild\ndist\n*.o\nprivate\n")
        repo.sh("echo private > .worktreeinclude; echo {} > package.json")
        repo.commit()
        repo.sh("mkdir node_modules build; echo own | tee node_modules/pad build/product > private")
        shutil.copytree(repo.path, pristine)
    plan = run("\n".join(f"({line}) || true" for line in litter), SURVEY)
    app.plans.apply_plan(plan.id, skip_checks=True)
    fresh = subprocess.run(["bash", "-c", SURVEY], env=repo.env, capture_output=True, text=True)
    app.plans.revert_plan(plan.id)
    assert plan.checks[0].output == fresh.stdout


def test_the_checks_see_the_snapshot_and_its_head_whatever_the_person_does_meanwhile(
    app, repo, run
):
    def has_captured(transition):
        return transition.plan.revision

    once(
        app, has_captured, "echo mine | tee poem.txt > more; git add -A; git commit -qm mine", repo
    )
    assert run(NOTE, "git status -s").checks[0].output == " M note.txt\n"


def test_a_save_while_the_checks_run_again_is_checked_too(app, repo, run):
    plan = run(NOTE, "test ! -e broken")
    repo.write("elsewhere", "")
    once(app, checked, "touch broken", repo)
    with pytest.raises(PlanError, match="It fails without the change too"):
        app.plans.apply_plan(plan.id)
    assert repo.read("note.txt") == "old\n"


def test_files_that_keep_changing_end_the_apply(app, repo, run):
    plan = run(NOTE, "true")
    app.ledger.listeners.append(lambda each: checked(each) and repo.sh("echo 1 >> busy"))
    repo.write("busy", "")
    with pytest.raises(PlanError, match="3 times in a row"):
        app.plans.apply_plan(plan.id)


@pytest.mark.parametrize("recheck", ["always", "touched"])
def test_a_commit_must_pass_without_the_persons_untracked_files(cli, repo, run, configure, recheck):
    configure(f"recheck: {recheck}")
    repo.write("helper", "")
    run(NOTE, "grep old note.txt || test -e helper")
    assert "--to files" in cli("apply", "--to", "commit", code=FAILED).out
    assert repo.read("note.txt") == "old\n"


@pytest.mark.parametrize("ending", ["git add note.txt", "exit 1"])
def test_a_commit_that_a_hook_rewrote_is_checked_as_it_is(app, repo, run, ending):
    script = f"#!/bin/sh\ngrep -q NEW note.txt && exit\necho NEW > note.txt\n{ending}\n"
    repo.write(".git/hooks/pre-commit", script, 0o755)
    plan, head = run(NOTE, "! grep NEW note.txt"), repo.sh("git rev-parse HEAD")
    with pytest.raises(PlanError, match=r"fails on what would land.*Nothing was applied\."):
        app.plans.apply_plan(plan.id, to="commit")
    assert (repo.read("note.txt"), repo.sh("git rev-parse HEAD")) == ("old\n", head)


def test_a_result_is_reused_for_the_same_tree_until_a_retry(app, run):
    plan = run(NOTE, "date +%N")
    revised = app.run(app.plans.revise_plan(plan.id, "Again").id)
    retried = app.run(app.plans.retry_plan(plan.id).id)
    assert plan.checks[0].output == revised.checks[0].output != retried.checks[0].output


@pytest.mark.parametrize("slip", ["variable", "package"])
def test_a_result_is_not_reused_in_another_environment(app, repo, run, monkeypatch, slip):
    repo.sh("echo node_modules > .gitignore; mkdir node_modules")
    plan = run(NOTE, 'test ! -e node_modules/bad && test "$TZ" != bad')
    monkeypatch.setenv("TZ", "bad") if slip == "variable" else repo.sh("mkdir node_modules/bad")
    with pytest.raises(PlanError, match="fails on what would land"):
        app.plans.apply_plan(plan.id)


def test_a_failed_check_shows_the_lines_that_name_the_failure_and_keeps_the_rest(cli, run):
    plan = run(
        NOTE, "seq -f 'ok %g throws TypeError' 50000; echo 'FAILED test_tax'; seq 50000; false"
    )
    assert "FAILED test_tax" in plan.checks[0].output
    assert "FAILED test_tax" in (shown := cli("show").out)
    assert f"log {plan.id} --check 1" in shown
    assert len(cli("log", "--check", "1").out.splitlines()) == 100_001
    assert "has 1 check" in cli("log", "--check", "2", code=2).err
