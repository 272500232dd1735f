"""What the same checks on other trees tell a reviewer."""

import pytest

from cleveragents.presentation import wording
from tests.model_server import ModelServer, call, propose, say
from tests.support import eventually, need_sandbox, workspaces_holding

TESTS = "cat test_*.py | python3 -B -"
FIX = "sed -i s/-/+/ calc.py"
WEAKEN = "sed -i 's/a - b/7/' calc.py; sed -i 's/== 1/> 0/' test_old.py"


def new_test(assertion):
    return f"echo 'from calc import add; assert {assertion}' > test_new.py"


@pytest.fixture(autouse=True)
def calc(repo):
    repo.write("calc.py", "def add(a, b):\n    return a - b\n")
    repo.write("test_old.py", "from calc import add\nassert add(1, 0) == 1\n")
    repo.commit()


@pytest.mark.parametrize(
    ("work", "check", "said"),
    [
        (FIX, TESTS, "The checks pass with or without it."),
        (FIX, "grep + calc.py", "It fixes `grep + calc.py`, which failed before."),
        (f"{FIX}; {new_test('add(1, 1) == 2')}", TESTS, "Its new tests fail without it."),
        (
            f"{FIX}; {new_test('add(2, 0) == 2')}",
            TESTS,
            "The checks pass with only its test files.",
        ),
        (
            f"{FIX}; {new_test('add(1, 1) == 2')}",
            "python3 -B test_new.py",
            "tests fail without it.",
        ),
        (WEAKEN, TESTS, "It passes only with the tests changed"),
        (FIX, "false", "(it fails without the change too)"),
        (FIX, "grep - calc.py", "(it passes without the change)"),
    ],
)
def test_the_gate_says_what_the_checks_showed(cli, run, work, check, said):
    run(work, check)
    assert said in cli("show").out


def test_altered_tests_make_any_threshold_above_zero_ask(app, run):
    app.profiles.create_profile({"name": "team/low", "extends": "review", "select_tool": 0.01})
    plan = run(WEAKEN, TESTS, profile="team/low")
    assert plan.evidence.old_tests_pass is False
    assert "only with the tests changed" in str(plan.decision)


def test_evidence_adds_nothing_to_confidence_and_can_be_turned_off(run, configure):
    proven = run(f"{FIX}; {new_test('add(1, 1) == 2')}", TESTS)
    configure("limits: {evidence_seconds: 0}")
    unknown = run(proven.agent.command, TESTS)
    assert (unknown.checks[0].passed_before, wording.evidence(unknown)) == (None, [])
    assert unknown.confidence == proven.confidence


def test_a_change_that_lands_unasked_waits_for_no_evidence(run, log):
    plan = run(FIX, TESTS, profile="ci")
    assert (plan.checks[0].passed_before, "For comparison" in log(plan)) == (None, False)


def test_evidence_that_runs_out_of_time_is_unknown(run, configure, log):
    configure("limits: {evidence_seconds: 0.5}")
    plan = run(FIX, "grep + calc.py || sleep 60")
    assert (plan.waiting_on, plan.checks[0].passed_before) == ("select_tool", None)
    assert "evidence_seconds" in log(plan)


def test_the_run_without_the_change_overlaps_the_models_thinking(app, env, log):
    need_sandbox()

    def think_until_it_has_run(request):
        eventually(lambda: workspaces_holding(env["CLEVERAGENTS_HOME"], "checked"))
        return call("write", path="note.txt", content="new\n")

    with ModelServer(propose(), think_until_it_has_run, say("Done")) as server:
        options = {"checks": ["touch checked; grep new note.txt"], "automation_profile": "review"}
        plan = app.run(app.plans.create_plan("Edit", **options, **server.agent()).id)
    assert (plan.checks[0].passed_before, plan.files) == (False, ["note.txt"])
    assert "For comparison" not in log(plan)
