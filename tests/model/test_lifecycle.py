"""The model agent in a real plan: gates, limits, repair, and processes that come and go."""

import json

import pytest
from msgspec.structs import replace

from cleveragents import CleverAgents
from cleveragents.sandbox import probe
from tests.model_server import WIRES, Fault, call, propose, say
from tests.support import WAITING, eventually, need_sandbox, workspaces_holding

RENEW = call("edit", path="note.txt", old="old", new="new")
CHECK = "grep new note.txt || { echo Not renewed; false; }"


def run(command, **options):
    return call("run", command=command, **options)


@pytest.fixture
def start(app, server):
    """Runs a new plan up to its first closed gate."""
    need_sandbox()

    def start(profile, *replies, wire="chat", **options):
        server.will(*replies)
        options = server.agent(wire) | options
        return app.run(app.plans.create_plan("Renew", automation_profile=profile, **options).id)

    return start


def only_plan(app):
    [plan_id] = app.installation.store.plans.ids_starting("", limit=2)
    return plan_id


@pytest.mark.parametrize("wire", WIRES)
def test_a_small_fix_passes_both_gates_and_sends_little(app, repo, server, start, wire):
    replies = (call("search", pattern="old"), call("read", path="note.txt"), propose("Renew"))
    replies += (run(CHECK), RENEW, run(CHECK), say("Renewed."))
    plan = start("review", *replies, wire=wire, checks=[CHECK])
    assert (plan.waiting_on, plan.files) == ("select_tool", ["note.txt"])
    assert repo.read("note.txt") == "old\n"
    app.plans.apply_plan(plan.id)
    assert repo.read("note.txt") == "new\n"
    assert (plan.spend.steps, plan.spend.tokens) == (6, 770)
    assert sum(len(request.raw) for request in server.requests) < 45_000


def test_under_trusted_forty_commands_ask_the_person_once(app, repo, start):
    commands = [run(f"echo {number} >> count") for number in range(40)]
    plan = start("trusted", propose(), *commands, say("Done"))
    assert (plan.waiting_on, plan.questions_asked) == ("select_tool", 1)
    app.plans.apply_plan(plan.id)
    assert repo.read("count").split() == [str(number) for number in range(40)]


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_each_call_of_one_reply_waits_for_its_own_answer_and_runs_once(
    app, repo, server, start, wire
):
    calls = run("echo once >> count") + RENEW + run("touch unwanted") + run("echo once >> count")
    plan = start("manual", propose(), calls, say("Done"), wire=wire)
    gates = []
    while plan.waiting_on != "select_tool":
        gates.append(plan.waiting_on)
        with CleverAgents() as later:
            if plan.state.question.step and "unwanted" in plan.state.question.step.text:
                later.plans.deny_step(plan.id, "No litter.")
            else:
                later.plans.approve_plan(plan.id)
            plan = later.run(plan.id)
    assert gates == ["create_tool", "run_command", "edit_file", "run_command", "run_command"]
    assert (plan.files, plan.spend.steps, len(server.requests)) == (["count", "note.txt"], 5, 3)
    assert "No litter." in server.requests[-1].results[3]
    app.plans.apply_plan(plan.id)
    assert repo.read("count") == "once\nonce\n"


def test_a_command_in_strategize_can_wait_too(app, server, start):
    plan = start("supervised", run("cat note.txt"), propose())
    assert (plan.phase, plan.waiting_on) == ("strategize", "run_command")
    assert app.run(app.plans.approve_plan(plan.id).id).waiting_on == "create_tool"
    assert server.requests[-1].results[0].startswith("old\n")


def test_feedback_and_an_edited_strategy_reach_the_model(app, server, start):
    plan = start("supervised", propose("First"), propose("Second"), RENEW, say("Done"))
    plan = app.run(app.plans.revise_plan(plan.id, "Think again").id)
    assert plan.strategy.summary == "Second"
    app.plans.edit_strategy(plan.id, replace(plan.strategy, summary="My own"))
    plan = app.run(app.plans.execute_plan(plan.id).id)
    server.will(call("write", path="more.txt", content="more\n"), say("Added"))
    plan = app.run(app.plans.revise_plan(plan.id, "Add more").id)

    assert plan.files == ["more.txt", "note.txt"]
    _, feedback, approval, more = server.requests[-1].prompts
    assert feedback.startswith("Think again")
    assert "My own" in approval
    assert more == "Add more"


def test_a_failed_check_goes_back_to_the_model(repo, server, start):
    plan = start("full-auto", propose(), say("Done"), RENEW, say("Really done"), checks=[CHECK])
    assert "Not renewed\n" in server.requests[2].prompts[-1]
    assert (plan.processing_state, repo.read("note.txt")) == ("applied", "new\n")


def test_a_model_that_only_claims_success_lands_nothing(server, start):
    plan = start("full-auto", propose(), *[say("Done")] * 10, checks=[CHECK])
    assert "checks failed" in plan.error
    assert len(server.requests) == 2 + plan.controls.limits.repair_rounds


@pytest.mark.parametrize(("limit", "low"), [("max_steps", 3), ("max_tokens", 400)])
def test_a_limit_stops_the_work_and_a_raised_one_lets_it_go_on(app, repo, start, limit, low):
    replies = (propose(), *[run("echo once >> count")] * 4, say("Done"))
    plan = start("full-auto", *replies, **{limit: low})
    assert f"limit of {low}" in plan.error
    plan = app.run(app.plans.retry_plan(plan.id, **{limit: 10_000}).id)
    assert (repo.read("count"), plan.spend.tokens) == ("once\n" * 4, 660)


def test_the_limit_on_money_holds(server, start):
    options = {"wire": "anthropic", "model": "anthropic:claude-sonnet-5-5", "max_cost_usd": 0.01}
    plan = start("full-auto", propose() + say("", usage=(100_000, 0)), RENEW, **options)
    assert "limit of $0.01" in plan.error
    assert len(server.requests) == 1


def test_the_deadline_ends_a_request(start):
    plan = start("review", say("Well", ending="stalled"), timeout_seconds=0.3)
    assert "limit of 0.3 seconds" in plan.error


def test_cancelling_ends_a_request(app, start):
    def cancel(request):
        app.plans.cancel_plan(only_plan(app))
        return say("Well", ending="stalled")

    assert start("review", cancel).processing_state == "cancelled"


def test_a_pause_stops_before_the_next_step_and_keeps_the_reply(app, start):
    def pause(request):
        app.plans.pause_plan(only_plan(app))
        return RENEW

    plan = start("review", propose(), pause, say("Done"))
    assert (plan.controls.paused, plan.files) == (True, [])
    assert app.run(app.plans.resume_plan(plan.id).id).files == ["note.txt"]


def test_a_retry_after_a_fault_keeps_the_work(app, start):
    plan = start("review", propose(), RENEW, Fault(401, "Expired"), say("Done"))
    assert "refused the key" in plan.error
    plan = app.run(app.plans.retry_plan(plan.id).id)
    assert (plan.waiting_on, plan.files) == ("select_tool", ["note.txt"])


def test_running_python_leaves_no_bytecode_in_the_change(repo, start):
    repo.write("calc.py", "ANSWER = 1\n")
    show = run("python -c 'import calc; print(calc.ANSWER)'")
    fix = call("edit", path="calc.py", old="1", new="2")
    assert start("review", propose(), show + fix + show, say("Done")).files == ["calc.py"]


def test_with_no_sandbox_a_command_asks_and_an_edit_does_not(start, monkeypatch):
    monkeypatch.setattr(probe, "candidates", lambda bubblewrap: ())
    plan = start("trusted", propose(), RENEW + run("true"))
    assert (plan.work.confined, plan.waiting_on, plan.files) == (False, "run_command", ["note.txt"])


def test_worktreeinclude_files_are_not_for_the_model(repo, server, start):
    repo.write(".gitignore", ".env\n")
    repo.write(".worktreeinclude", ".env\n")
    repo.write(".env", "PASSWORD=swordfish\n")
    start("manual", call("read", path=".env") + call("search", pattern="PASSWORD"), propose())
    assert server.requests[-1].results == ["Error: .env is private.", "Nothing found."]


def test_a_private_value_is_blanked_for_the_model_and_not_written_over(repo, server, start):
    repo.sh(
        "echo .env | tee .gitignore > .worktreeinclude; echo A=sample-value-1 | tee .env > copy"
    )
    rewrite = call("write", path="copy", content="A=[redacted]\nB=2\n")
    plan = start(
        "review", propose(), run("cat .env") + call("read", path="copy") + rewrite, say("Done")
    )
    printed, read, refused = server.requests[-1].results[-3:]
    assert ("A=[redacted]" in printed, read, plan.files) == (True, "1\tA=[redacted]\n", [])
    assert "stands for a secret" in refused


def test_a_strategys_questions_are_shown_and_answered_with_revise(app, cli, server, start):
    asking = call("propose", summary="Renew", questions=["Which note?"])
    plan = start("manual", asking, propose("Renew that one"))
    assert "Question: Which note?" in cli("show").out
    assert "the strategy has questions for you" in cli("explain").out
    app.plans.revise_plan(plan.id, "The short one")
    assert app.run(plan.id).strategy.questions == ()
    assert "The short one" in server.requests[-1].prompts[-1]


def test_a_waiting_step_shows_the_models_reason(cli, start):
    start("manual", say("To see it fail.") + run("make test"))
    assert "It says: To see it fail." in cli("show").out


def test_what_a_command_writes_in_strategize_is_thrown_away(server, start):
    plan = start("review", run("echo new | tee poem.txt made"), propose(), RENEW, say("Done"))
    assert (server.requests[1].results[0][:4], plan.files) == ("new\n", ["note.txt"])


def test_no_repair_round_is_spent_on_a_check_that_the_sandbox_stops(repo, start):
    repo.sh("echo 1 > ~/data")
    plan = start("ci", propose(), RENEW, say("Done"), checks=["cat ~/data"])
    assert (plan.work.repair_rounds, "mounts" in plan.checks[0].advice) == (0, True)


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_a_call_cut_short_by_kill_9_is_reported_and_not_replayed(cli, app, repo, env, server, wire):
    need_sandbox()
    counts_then_hangs = "echo once >> count; touch counted; sleep 600"
    server.will(propose(), run(counts_then_hangs) + RENEW, say("Done"))
    running = cli.start("run", "Renew", *server.options(wire), "--automation-profile", "full-auto")
    eventually(lambda: workspaces_holding(env["CLEVERAGENTS_HOME"], "counted"))
    running.kill()
    cli.finish(running)

    plan = app.run(app.plans.retry_plan(only_plan(app)).id)
    assert "all, some or none of its effect" in server.requests[-1].results[1]
    assert (repo.read("count"), repo.read("note.txt")) == ("once\n", "new\n")
    assert plan.spend.steps == 3


def test_a_later_process_approves_a_step(cli, server, start):
    start("trusted", propose(), run("echo once >> count", network=True), say("Done"))
    plan = cli("approve", "--json", code=WAITING).json
    assert (plan["waiting_on"], plan["files"]) == ("select_tool", ["count"])


def test_raising_a_limit_at_the_repair_gate_keeps_the_work(app, server, start):
    more = call("write", path="more.txt", content="more\n")
    plan = start("review", propose(), more, say("Done"), RENEW, say("Mended"), checks=[CHECK])
    assert plan.waiting_on == "repair"
    plan = app.run(app.plans.retry_plan(plan.id, max_steps=500).id)
    assert (plan.waiting_on, plan.files) == ("select_tool", ["more.txt", "note.txt"])
    assert "Not renewed\n" in server.requests[-1].prompts[-1]


def test_feedback_builds_on_the_strategy_as_the_person_edited_it(app, server, start):
    plan = start("manual", propose("Drop the table"), propose())
    app.plans.edit_strategy(plan.id, replace(plan.strategy, summary="Keep the table"))
    app.run(app.plans.revise_plan(plan.id, "Add a test").id)
    assert "Keep the table" in server.requests[-1].prompts[-1]


def test_a_forbidden_path_is_named_to_the_model_and_can_be_sent_back(app, configure, server, start):
    configure("forbidden_paths: [keys]")
    plan = start("review", propose(), RENEW + run("touch keys"), say("Done"))
    assert "Never change: keys" in server.requests[0].prompts[0]
    assert "forbids: keys" in plan.error
    server.will(run("rm keys"), say("Undone"))
    plan = app.run(app.plans.revise_plan(plan.id, "Leave the keys alone").id)
    assert (plan.waiting_on, plan.files) == ("select_tool", ["note.txt"])


def test_an_empty_reply_gets_one_reminder_and_then_the_plan_can_be_revised(app, server, start):
    plan = start("review", propose(), say(""), RENEW, say(""), say(""))
    assert "Your reply was empty" in server.requests[2].prompts[-1]
    assert ("empty reply" in plan.error, len(server.requests)) == (True, 5)
    server.will(say("Done"))
    plan = app.run(app.plans.revise_plan(plan.id, "Just say that it is done").id)
    assert (plan.waiting_on, plan.files) == ("select_tool", ["note.txt"])


@pytest.mark.parametrize("wire", WIRES)
def test_a_character_may_arrive_in_two_halves(start, wire):
    halves = say("\ud83d\ude00")  # The server sends each half of a text as a chunk.
    assert start("review", propose(), halves, wire=wire).revision.report == "\N{GRINNING FACE}"


def test_the_reason_for_a_refusal_outlasts_any_shortening(app, repo, configure, server, start):
    repo.write("long", "word\n" * 2000)
    configure(json.dumps({"agents": {"small": server.agent() | {"context_tokens": 3000}}}))
    reads = [say("Reading. " * 50) + call("read", path="long")] * 12
    server.will(propose(), run("rm note.txt"), *reads, say("Done"))
    plan = app.run(app.plans.create_plan("Go", agent="small", automation_profile="supervised").id)
    app.run(app.plans.execute_plan(plan.id).id)
    app.run(app.plans.deny_step(plan.id, "Never delete the note, for it is the only copy.").id)
    assert all(b"Never delete the note" in request.raw for request in server.requests[2:])
    assert b"rm note.txt" not in server.requests[-1].raw


def test_a_strategy_that_the_person_rewrote_counts_against_the_agent(app, start):
    plan = start("cautious", propose())
    app.plans.edit_strategy(plan.id, replace(plan.strategy, summary="My own"))
    app.plans.execute_plan(plan.id)
    assert start("cautious", propose()).confidence < 0.5
