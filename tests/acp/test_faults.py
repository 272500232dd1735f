import fcntl
import os

import pytest

from cleveragents.agents.acp import session, turn
from cleveragents.agents.acp.agent import AcpAgent
from cleveragents.domain.agent import Limits, Spend
from cleveragents.domain.errors import AgentError, LimitError
from tests.acp.script import RENEW, end, run, say
from tests.support import eventually, need

execute = AcpAgent().execute
KEY = "sk-not-a-real-key"


def error(code, message):
    return {"error": {"code": code, "message": message}}


def cost(usd):
    return [
        "update",
        "usage_update",
        {"used": 1, "size": 9, "cost": {"amount": usd, "currency": "USD"}},
    ]


def is_unlocked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.mark.parametrize(
    ("moves", "cause", "remedy"),
    [
        (
            [say("I will not."), end(stopReason="refusal")],
            "refused the task.\nI will not",
            "Reword",
        ),
        ([say("Half"), end(stopReason="max_tokens")], "cut off", "smaller task"),
        ([], "no reply", "login"),
        ([end(stopReason="bored")], "not valid ACP", "as an ACP agent"),
        ([["end", error(-32003, "Quota exceeded")]], "Quota exceeded", "quota"),
        ([["shell", "echo Out of memory >&2"], ["exit", 9]], "exited with 9.\nOut of mem", "retry"),
        ([["shell", "head -c 40000000 /dev/zero"]], "more than 32 MB", "retry"),
    ],
)
def test_a_failed_turn_names_its_cause_and_a_remedy(job, script, moves, cause, remedy):
    script.write(moves)
    with pytest.raises(AgentError, match=cause) as raised:
        execute(job())
    assert remedy in raised.value.hint


@pytest.mark.parametrize(
    ("answers", "said"),
    [
        ({"session/new": error(-32000, "Authentication required")}, "Log in"),
        ({"session/set_mode": error(-32602, "No such mode")}, "acp_mode"),
        ({"initialize": {"result": {"protocolVersion": 99}}}, "speaks ACP 99"),
    ],
)
def test_an_agent_that_cannot_be_set_up_is_given_no_work(job, script, answers, said):
    script.write([say("Done.")], answers=answers)
    with pytest.raises(AgentError, match=said):
        execute(job())
    assert script.prompts == []


def test_a_missing_program_comes_with_the_way_to_install_it(job):
    with pytest.raises(AgentError, match=r"`no-such-acp`(.|\n)*npm install -g opencode-ai"):
        execute(job(agent={"name": "opencode", "acp": "A=1 no-such-acp"}))


def test_a_program_that_does_not_speak_the_protocol_is_given_up_on(job, monkeypatch):
    monkeypatch.setattr(session, "ANSWER_SECONDS", 0.2)
    with pytest.raises(AgentError, match="did not answer"):
        execute(job(agent={"acp": "cat >/dev/null"}))


def test_a_crash_is_noticed_though_a_child_holds_the_pipes(job, script):
    script.write([["shell", "sleep 600 &"], ["exit", 3]])
    with pytest.raises(AgentError, match="exited with 3"):
        execute(job(confined=False))


def test_noise_and_unknown_updates_are_passed_over(job, script, capfd):
    noise = "echo banner; echo '[1]'; head -c 3000000 /dev/zero >&2"
    script.write([["shell", noise], ["update", "from_the_future", {}], say("Done \ud83d")])
    assert execute(job()) == "Done ?"
    assert capfd.readouterr() == ("", "")


def test_a_key_is_in_nothing_that_is_recorded(job, script, person):
    os.environ["AGENT_API_KEY"] = KEY
    halves = [say(KEY[:5]), say(KEY[5:])]
    script.write([*halves, run(f"true {KEY}"), ["shell", "echo $AGENT_API_KEY >&2"], ["exit", 1]])
    with pytest.raises(AgentError, match=r"\[redacted\]") as raised:
        execute(job(agent={"env": ["AGENT_*"]}))
    assert person.shown == "[redacted]\n"
    assert KEY not in repr((raised.value, person.asked, person.steps, person.memory))


@pytest.mark.parametrize("confined", [True, False])
def test_a_stop_ends_even_an_agent_that_ignores_it(
    job, script, person, tree, monkeypatch, confined
):
    monkeypatch.setattr(turn, "WIND_DOWN_SECONDS", 0.1)
    script.write([["shell", f"{need('flock')} held sh -c 'touch started; sleep 600'"]])
    person.should_stop = (tree / "started").exists
    with pytest.raises(LimitError, match="seconds"):
        execute(job(confined=confined))
    eventually(lambda: is_unlocked(tree / "held"))


def test_spend_is_counted_once_across_reports_and_starts(job, script, person):
    tokens = {"totalTokens": 100}
    counted = ["update", "token_usage", {"usage": tokens}]
    first = [cost(0.25), counted, cost(0.5), say("Done."), end(usage=tokens)]
    script.write(first, [cost(0.75), say("Done."), end(usage=tokens)], loads=True)
    execute(job())
    execute(job())
    assert person.spend == Spend(cost_usd=0.75, tokens=200)


def test_tokens_with_no_price_are_not_taken_for_free(job, script, person):
    script.write([say("Done."), end(usage={"totalTokens": 100})])
    execute(job())
    assert person.spend == Spend(tokens=100, unpriced_tokens=100)


def test_a_limit_on_money_cancels_the_turn(job, script):
    script.write([cost(6), ["idle"]])
    with pytest.raises(LimitError, match=r"\$5"):
        execute(job())
    assert script.heard("session/cancel")


def test_a_limit_on_steps_counts_calls_that_were_never_asked_for(job, script, person):
    read = {"title": "Read", "kind": "read", "status": "completed"}
    script.write([*(["update", "tool_call", read | {"toolCallId": n}] for n in "ab"), ["idle"]])
    person.limits = Limits(max_steps=2)
    with pytest.raises(LimitError, match="2 steps"):
        execute(job())


def test_an_agent_that_insists_on_a_refused_step_runs_into_the_limit(job, script, person):
    script.write([["tool", {"kind": "switch_mode"}, "true"]])
    person.limits = Limits(max_steps=3)
    with pytest.raises(LimitError, match="3 steps"):
        execute(job())


def test_silence_after_a_step_is_no_report(job, script):
    script.write([say("Starting."), RENEW])
    assert execute(job()) == "Done."
    script.write([RENEW], when_reminded="")
    with pytest.raises(AgentError, match="no reply"):
        execute(job())
