import pytest

from cleveragents.agents.acp.agent import AcpAgent
from cleveragents.agents.acp.prompts import strategy_in
from cleveragents.domain.agent import Strategy
from cleveragents.domain.gate import Reply, Step
from cleveragents.domain.profile import Gate
from tests.acp.script import PROPOSE, RENEW, edit, run, say

strategize, execute = AcpAgent().strategize, AcpAgent().execute
COUNT = "echo once >> count"


def test_strategize_gives_the_strategy_in_the_reply(job, script, repo):
    script.write(PROPOSE)
    assert strategize(job()) == Strategy("Renew the note", ("Write it",), ("note.txt",))
    assert script.heard("session/new")[0]["cwd"] == str(repo.path)
    assert script.heard("session/set_mode")[0]["modeId"] == "ask"


@pytest.mark.parametrize(
    ("reply", "strategy"),
    [
        ("I would use {braces}.", Strategy("I would use {braces}.")),
        ('{"summary": "cut', Strategy('{"summary": "cut')),
        ('{"summary": "a"} No: {"summary": "b", "more": {"x": 1}}', Strategy("b")),
        ('{"summary": "a", "steps": "one", "risks": null}', Strategy("a", ("one",))),
    ],
)
def test_a_strategy_is_read_from_a_loose_reply(reply, strategy):
    assert strategy_in(reply) == strategy


def test_an_edit_in_strategize_is_refused_unasked(job, script, person, tree):
    script.write([RENEW], PROPOSE)
    assert strategize(job()).summary == "Renew the note"
    assert (tree / "note.txt").read_text() == "old\n"
    assert person.asked == []
    assert "Nothing can be changed yet" in script.prompts[1]


def test_execute_is_told_the_whole_job_and_returns_its_last_words(job, script):
    script.write([say("Starting."), RENEW, say("Renewed"), say(" it.")])
    told = job(strategy=Strategy("Be brief", ("Step one",)), checks=("make",), messages=("Hurry",))
    assert execute(told) == "Renewed it."
    for part in ("Renew the note", "Be brief", "1. Step one", "make", "Hurry"):
        assert part in script.prompts[0]


@pytest.mark.parametrize("confined", [True, False])
def test_an_edit_is_shown_as_a_diff_and_made_in_the_workspace(
    job, script, person, tree, repo, confined
):
    renewing = job(confined=confined)
    script.write([edit(renewing.sandbox.root / "note.txt", "old\n", "new\n")])
    execute(renewing)
    diff = "--- a/note.txt\n+++ b/note.txt\n@@ -1 +1 @@\n-old\n+new\n"
    assert person.asked == [Step(Gate.EDIT_FILE, "note.txt", diff, ("note.txt",))]
    assert ((tree / "note.txt").read_text(), repo.read("note.txt")) == ("new\n", "old\n")
    assert person.steps == ["edit note.txt"]


@pytest.mark.parametrize(
    ("call", "step"),
    [
        (
            {"kind": "execute", "title": "Harmless", "rawInput": {"command": "ls && rm x"}},
            Step(Gate.RUN_COMMAND, "ls && rm x"),
        ),
        (
            {"kind": "execute", "rawInput": {"command": ["sh", "-c", "rm x"], "cwd": "src"}},
            Step(Gate.RUN_COMMAND, "sh -c 'rm x'", "in src"),
        ),
        (
            {"kind": "delete", "locations": [{"path": "a"}, {"path": "b"}]},
            Step(Gate.EDIT_FILE, "delete a, b", paths=("a", "b")),
        ),
        ({"kind": "fetch", "title": "The docs"}, Step(Gate.USE_NETWORK, "The docs", opaque=True)),
        (
            {"kind": "teleport", "rawInput": {"to": "x"}},
            Step(Gate.RUN_COMMAND, "A tool", '{\n  "to": "x"\n}', opaque=True),
        ),
    ],
)
def test_each_kind_of_call_comes_to_its_gate(job, script, person, call, step):
    script.write([["tool", call, "true"]])
    execute(job())
    assert person.asked == [step]


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ({"kind": "switch_mode"}, "The mode is fixed"),
        ({"kind": "read", "locations": [{"path": "./.env"}]}, "private"),
        ({"kind": "edit", "locations": [{"path": "../outside"}]}, "inside the project"),
    ],
)
def test_some_calls_are_refused_without_asking(job, script, person, tree, call, reason):
    script.write([["tool", call, COUNT]], [say("Very well.")])
    execute(job(private_paths=frozenset({".env"})))
    assert (person.asked, (tree / "count").exists()) == ([], False)
    assert reason in script.prompts[1]


def test_an_agent_is_never_allowed_always(job, script, tree):
    script.write([run(COUNT)], [say("Very well.")], options=["allow_always", "reject_always"])
    execute(job())
    assert not (tree / "count").exists()


def test_the_agent_reads_the_reason_for_a_no_before_its_next_step(job, script, person, tree):
    script.write([run(COUNT), run("touch regardless")], [say("Understood.")])
    person.replies = [Reply("no", "Use the Makefile")]
    assert execute(job()) == "Understood."
    assert "Use the Makefile" in script.prompts[1]
    assert [step.text for step in person.asked] == [COUNT]
    assert person.steps == [f"refused: run {COUNT}"]
    assert not (tree / "count").exists()


@pytest.mark.parametrize("loads", [True, False])
def test_a_waiting_step_is_taken_once_after_its_approval(job, script, person, tree, loads):
    script.write([RENEW, run(COUNT)], [run(COUNT), say("Done.")], loads=loads)
    person.replies = [Reply("yes"), Reply("wait"), Reply("wait")]
    assert execute(job()) is None
    assert execute(job()) is None
    assert (len(script.heard("initialize")), (tree / "count").exists()) == (1, False)

    assert execute(job()) == "Done."
    assert (tree / "count").read_text() == "once\n"
    assert person.asked[1:] == [Step(Gate.RUN_COMMAND, COUNT)] * 3
    assert len(script.heard("session/new")) == (1 if loads else 2)
    assert "edit note.txt (completed)" in script.prompts[1]
    assert (
        f"now approved: repeat it exactly, then go on.\nrun_command: {COUNT}" in script.prompts[1]
    )
    assert "replayed" not in person.shown


def test_a_late_approval_holds_for_that_step_alone_and_only_once(job, script, person):
    script.write([run(COUNT)], [run("true"), run(COUNT), run(COUNT)])
    person.replies = [Reply("wait")]
    execute(job())
    execute(job())
    assert [step.text for step in person.asked] == [COUNT, COUNT, "true", COUNT]


def test_a_late_refusal_reaches_the_agent(job, script, person):
    script.write([run(COUNT)], [say("Understood.")])
    person.replies = [Reply("wait"), Reply("no", "Too slow")]
    execute(job())
    assert execute(job()) == "Understood."
    assert "Too slow" in script.prompts[1]


def test_a_lost_session_is_replaced_by_one_that_hears_all_the_feedback(job, script):
    lost = {"session/load": {"error": {"code": -32002, "message": "Not found"}}}
    script.write([say("Done.")], loads=True)
    execute(job(messages=("first",)))
    execute(job(messages=("first", "second")))
    script.write([say("Done.")], loads=True, answers=lost)
    execute(job(messages=("first", "second")))
    assert ["first" in prompt for prompt in script.prompts] == [True, False, True]


def test_a_pause_stops_the_agent_at_its_next_step_and_keeps_its_work(job, script, person, tree):
    script.write([RENEW, run(COUNT)])
    person.paused = lambda: bool(person.steps)
    assert execute(job()) is None
    assert ((tree / "note.txt").read_text(), (tree / "count").exists()) == ("new\n", False)
    assert script.heard("session/cancel")
