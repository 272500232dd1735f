import os
import signal

import pytest

from cleveragents import PlanError, StaleError, Strategy, UsageError
from cleveragents.store.plans import PlanFilter
from tests.support import FAILED, WAITING, eventually

EDIT = "echo new > note.txt"


def run(app, command, profile="review", **options):
    plan = app.plans.create_plan("A task", command=command, automation_profile=profile, **options)
    return app.run(plan.id)


def test_the_workspace_holds_uncommitted_work(app, repo):
    repo.sh("echo staged > note.txt; git add note.txt; echo loose > loose.txt")
    plan = run(app, "cat note.txt loose.txt > both.txt; git status --short > status.txt", "ci")
    assert plan.files == ["both.txt", "status.txt"]
    assert repo.read("both.txt") == "staged\nloose\n"
    assert "M  note.txt\n" in repo.read("status.txt")


def test_a_failed_command_leaves_its_output_and_its_diff(app, repo):
    plan = run(app, f"{EDIT}; echo the reason; exit 4", "full-auto")
    assert (plan.processing_state, plan.files) == ("errored", ["note.txt"])
    assert "exited with 4" in plan.error
    assert "the reason" in plan.error
    with pytest.raises(PlanError):
        app.plans.apply_plan(plan.id, skip_checks=True)
    assert repo.read("note.txt") == "old\n"


def test_only_a_person_lands_failed_checks_and_the_log_says_so(app, repo):
    plan = run(app, EDIT, "full-auto", checks=["echo wrong; false", "true"])
    assert [(check.passed, check.output) for check in plan.checks] == [
        (False, "wrong\n"),
        (True, ""),
    ]
    app.plans.resume_plan(plan.id, "full-auto")
    with pytest.raises(PlanError, match="--skip-checks"):
        app.plans.apply_plan(plan.id)
    app.plans.apply_plan(plan.id, skip_checks=True, by="owner")
    assert repo.read("note.txt") == "new\n"
    assert any(e.actor == "owner" and "skipping" in e.message for e in app.ledger.events(plan.id))


def test_checks_do_not_see_ignored_files_that_the_agent_wrote(app, repo):
    repo.write(".gitignore", "*.local\n")
    plan = run(app, f"{EDIT}; touch pass.local", checks=["test -e pass.local"])
    assert (plan.processing_state, plan.revision.left_out) == ("errored", ("pass.local",))


def test_retry_works_on_todays_files_and_voids_the_old_digest(app, repo):
    first = run(app, "cat note.txt note.txt > twice.txt")
    repo.write("note.txt", "today\n")
    app.run(app.plans.retry_plan(first.id).id)
    with pytest.raises(StaleError):
        app.plans.apply_plan(first.id, digest=first.digest)
    app.plans.apply_plan(first.id)
    assert repo.read("twice.txt") == "today\ntoday\n"


def test_a_retry_that_fails_keeps_the_old_diff_but_never_builds_on_it(app, cli, repo):
    plan = run(app, "test ! -e broken && echo more >> note.txt")
    patch = app.changes.patch(plan)
    repo.write("broken", "")
    failed = app.run(app.plans.retry_plan(plan.id).id)
    assert (failed.processing_state, app.changes.patch(failed)) == ("errored", patch)
    assert "Change before the retry" in cli("show").out
    with pytest.raises(PlanError):
        app.plans.apply_plan(plan.id, skip_checks=True)

    repo.sh("rm broken")
    app.plans.apply_plan(app.run(app.plans.retry_plan(plan.id).id).id)
    assert repo.read("note.txt") == "old\nmore\n"


def test_a_retry_that_changes_nothing_replaces_the_old_diff(app, repo):
    plan = run(app, f"test -e done || {EDIT}")
    repo.write("done", "")
    assert app.run(app.plans.retry_plan(plan.id).id).files == []


def test_an_edited_strategy_is_what_runs_and_needs_its_own_approval(app):
    plan = run(app, EDIT, "manual")
    edited = app.plans.edit_strategy(plan.id, Strategy("touch other.txt"))
    with pytest.raises(StaleError):
        app.plans.execute_plan(plan.id, digest=plan.digest)
    assert app.run(app.plans.execute_plan(plan.id, digest=edited.digest).id).files == ["other.txt"]


def test_feedback_reaches_a_command_which_goes_on_from_its_work(app, repo):
    plan = run(app, 'echo "$CLEVERAGENTS_TASK" | tail -n 1 >> said.txt')
    app.run(app.plans.revise_plan(plan.id, "Be brief").id)
    app.plans.apply_plan(plan.id)
    assert repo.read("said.txt") == "A task\nBe brief\n"


@pytest.mark.parametrize(("value", "passed"), [("new", True), ("other", False)])
def test_checks_get_the_arguments_too(app, value, passed):
    action = {"name": "local/set", "task": "Set", "arguments": {"value": {}}, "command": EDIT}
    app.actions.create(action | {"checks": ['grep -q "$value" note.txt']})
    plan = app.plans.use_action("local/set", None, {"value": value}, automation_profile="review")
    assert app.run(plan.id).checks[0].passed is passed


def test_arguments_stay_text(app, repo):
    action = {"name": "local/say", "task": "Say {words} {kept}", "arguments": {"words": {}}}
    app.actions.create(action | {"command": 'printf %s "$words" > said.txt'})
    words = "$(touch bad) `touch bad`; {words} 'é'"
    plan = app.run(
        app.plans.use_action("local/say", None, {"words": words}, automation_profile="ci").id
    )
    assert (plan.request.task, plan.files) == (f"Say {words} {{kept}}", ["said.txt"])
    assert repo.read("said.txt") == words
    for arguments, cause in (({}, "--arg words="), ({"word": "x"}, "Did you mean words")):
        with pytest.raises(UsageError, match=cause):
            app.plans.use_action("local/say", None, arguments)


def test_setup_prepares_the_workspace_and_is_no_part_of_the_change(app, configure):
    configure("setup: echo built > built.txt; echo touched >> poem.txt")
    plan = run(app, "cat built.txt > note.txt", checks=["test -e built.txt"])
    assert (plan.waiting_on, plan.files) == ("select_tool", ["note.txt"])


def test_a_timeout_is_an_error_that_retry_can_raise(app, repo):
    plan = run(app, f"test -e go || sleep 600; sleep 0.2; {EDIT}", timeout_seconds=0.1)
    assert "limit of 0.1 seconds" in plan.error
    repo.write("go", "")
    retried = app.plans.retry_plan(plan.id, fresh=True, timeout_seconds=60)
    assert app.run(retried.id).files == ["note.txt"]


def test_the_log_names_who_or_which_rule_decided(app):
    plan = app.plans.apply_plan(run(app, EDIT).id, by="reviewer")
    decided = [(e.kind, e.actor, e.decision.gate) for e in app.ledger.events(plan.id) if e.decision]
    assert decided == [
        ("passed", "profile review", "create_tool"),
        ("asked", "profile review", "select_tool"),
        ("approved", "reviewer", "select_tool"),
    ]


@pytest.fixture
def stuck(app, cli, repo):
    """A command-line run whose agent is at work until the file `go` is in the checkout."""
    command = f"echo at work; test -e go || sleep 600; {EDIT}"
    process = cli.start("run", "Wait", "--command", command, "-p", "review")
    project = app.projects.here()
    (row,) = eventually(lambda: app.installation.store.plans.matching(PlanFilter(project.key)))
    eventually(lambda: app.ledger.output(row.id).tail)
    yield process, row.id
    process.kill()
    process.communicate()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_runner_that_is_stopped_leaves_a_plan_that_says_so(app, cli, repo, stuck, how):
    process, plan_id = stuck
    os.kill(process.pid, how)
    cli.finish(process)
    plan = app.plans.get_plan(plan_id)
    assert (plan.processing_state, "nterrupted" in plan.error) == ("errored", True)
    repo.write("go", "")
    assert cli("retry", "--json", code=WAITING).json["files"] == ["note.txt"]


def test_cancel_stops_a_runner_in_another_process(app, cli, stuck):
    process, plan_id = stuck
    with pytest.raises(PlanError, match="Another process"):
        app.plans.complete_execute(plan_id)
    app.plans.cancel_plan(plan_id)
    cli.finish(process, FAILED)
    assert app.plans.get_plan(plan_id).processing_state == "cancelled"


def test_a_command_that_failed_halfway_is_not_sent_back_to_do_that_half_again(app):
    plan = run(app, "echo more >> note.txt; false")
    with pytest.raises(PlanError, match="Cannot revise"):
        app.plans.revise_plan(plan.id, "Again")


def test_what_a_failed_check_wrote_is_gone_when_the_agent_comes_back(app):
    plan = run(app, EDIT, checks=["touch litter; false"])
    assert app.run(app.plans.revise_plan(plan.id, "Again").id).files == ["note.txt"]
