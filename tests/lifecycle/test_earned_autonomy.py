import pytest

from cleveragents import PlanError

COMMAND = "echo more >> note.txt; test ! -e extra || sh extra"


@pytest.fixture
def start(app):
    app.profiles.create_profile({"name": "team/earned", "extends": "trusted", "select_tool": 0.7})

    def run(command=COMMAND, profile="team/earned", checks=("true",), **options):
        plan = app.plans.create_plan(
            "Grow", command=command, automation_profile=profile, checks=checks, **options
        )
        return app.run(plan.id)

    return run


@pytest.fixture
def earned(app, start):
    return [app.plans.apply_plan(start(profile="review").id) for _ in range(4)]


def test_approvals_open_the_gate_for_that_command_alone(start, earned):
    assert start().processing_state == "applied"
    assert start("echo other >> note.txt").waiting_on == "select_tool"


def test_automatic_passes_earn_nothing(start):
    for _ in range(4):
        start(profile="full-auto")
    assert start().decision.confidence.answers == 0


def test_reverts_close_the_gate_again(app, start, earned):
    for plan in reversed(earned[2:]):
        app.plans.revert_plan(plan.id)
    plan = start()
    assert (plan.waiting_on, plan.decision.confidence.answers) == ("select_tool", 4)


def test_a_record_earned_with_checks_does_not_pass_an_unchecked_change(start, earned):
    assert start(checks=()).waiting_on == "select_tool"


def test_an_agent_with_no_checks_always_asks(app, start, configure):
    configure("agents: {tool: {command: echo more >> note.txt}}")
    for _ in range(5):
        plan = start(None, agent="tool", checks=())
        assert plan.decision.reason == "the plan has no checks"
        app.plans.apply_plan(plan.id)


@pytest.mark.parametrize(
    ("extra", "reason"), [("touch package.json", "protected"), ("rm test_a.py", "test_a.py")]
)
def test_rules_outside_the_score_ask_whatever_the_record(repo, start, earned, extra, reason):
    repo.write("test_a.py", "def test_a():\n    assert 1\n")
    repo.write("extra", extra)
    plan = start()
    assert (plan.waiting_on, reason in plan.decision.reason) == ("select_tool", True)


def test_simulate_and_stats_read_the_history(app, cli, start, earned):
    rejected = app.plans.reject_plan(start(profile="review").id)
    reverted = app.plans.revert_plan(start(profile="full-auto").id)

    loose = cli("profile", "simulate", "full-auto", "--json").json
    assert (loose["questions"], loose["saved"], loose["added"]) == (5, 5, 0)
    missed = [(miss["plan_id"], miss["outcome"]) for miss in loose["let_through"]]
    assert missed == [(rejected.id, "rejected"), (reverted.id, "reverted")]
    assert app.history.simulate(app.profiles.get_profile("team/earned")).saved == 2
    assert app.history.simulate(app.profiles.get_profile("manual")).added == 7

    (agent,) = app.history.stats().agents
    assert (agent.plans, agent.approvals, agent.refusals, agent.reverts) == (6, 4, 1, 1)
    assert "predicted" in cli("stats").out
    assert "4 answers on record" in cli("explain", rejected.id).out


def test_history_counts_a_rejection_after_a_conflict_and_a_part_as_regrets(app, repo):
    def propose():
        edit = "echo new > note.txt; touch other"
        return app.run(app.plans.create_plan("Edit", command=edit, automation_profile="review").id)

    conflicted = propose()
    repo.write("note.txt", "mine\n")
    with pytest.raises(PlanError):
        app.plans.apply_plan(conflicted.id)
    app.plans.reject_plan(conflicted.id)
    repo.write("note.txt", "old\n")
    app.plans.apply_plan(propose().id, only=["other"])

    missed = app.history.simulate(app.profiles.get_profile("ci")).let_through
    assert [miss.outcome for miss in missed] == ["rejected", "applied in part"]
    (totals,) = app.history.stats().agents
    assert (totals.approvals, totals.refusals) == (1, 1)


def test_rejecting_changes_that_failed_their_checks_closes_the_gate(app, start, earned):
    for _ in range(3):
        app.plans.reject_plan(start(checks=["false"]).id)
    assert start().waiting_on == "select_tool"


def test_an_approval_that_is_reverted_automatically_earns_nothing(app, start, configure):
    configure("after_apply: ['false']")
    app.profiles.create_profile({"name": "team/undo", "extends": "review", "revert": 0})
    assert app.plans.apply_plan(start(profile="team/undo").id).processing_state == "reverted"
    assert start().decision.confidence.answers == 0


def test_one_program_set_up_in_two_ways_has_two_records(app, start, configure):
    agent = "{command: echo more >> note.txt, set_env: {MODEL: %s}}"
    configure(f"agents: {{strong: {agent % 'large'}, cheap: {agent % 'small'}}}")
    app.plans.apply_plan(start(None, agent="strong").id)
    answers = [start(None, agent=name).decision.confidence.answers for name in ("strong", "cheap")]
    assert answers == [1, 0]


def test_explain_knows_of_a_new_ceiling(app, cli, configure):
    app.plans.create_plan("Edit", command="true", automation_profile="full-auto")
    configure("core: {profile_ceiling: manual}")
    assert cli("explain", "--json").json["automation_profile"] == "manual"


def test_only_a_change_that_landed_earns_trust(app, repo, start):
    command, check = "test -e idle || echo more >> note.txt", ["test ! -e broken"]
    failed = start(command, checks=check)
    repo.write("broken", "")
    with pytest.raises(PlanError):
        app.plans.apply_plan(failed.id)
    repo.sh("mv broken idle")
    assert app.plans.apply_plan(start(command, checks=check).id).files == []
    assert start(command, checks=check).decision.confidence.answers == 0
    app.plans.apply_plan(failed.id)
    assert start(command, checks=check).decision.confidence.answers == 1


def test_a_change_that_the_files_already_have_earns_nothing(app, start):
    for plan in [start("echo new > note.txt") for _ in range(3)]:
        landed = app.plans.apply_plan(plan.id).state.landed
    assert (landed.paths, start("echo new > note.txt").decision.confidence.answers) == ((), 1)
