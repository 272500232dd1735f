"""What a session is opened with: MCP servers, a model and a mode."""

import json

import pytest

from cleveragents.agents.acp.agent import AcpAgent
from cleveragents.domain.errors import AgentError, UsageError
from cleveragents.domain.mcp import McpServer
from tests.acp.script import PROPOSE, RENEW, STRATEGY, say

SERVERS = {
    "plum": McpServer("plum", ("--ripe",), {"PLUM_TOKEN": "token-of-plum"}),
    "fig": McpServer(url="https://fig.example/mcp", headers={"Authorization": "Bearer of-the-fig"}),
    "old": McpServer(url="https://old.example/sse", type="sse"),
}


def offering(*categories):
    choices = [{"value": value, "name": value} for value in ("small", "ask")]
    select = {"type": "select", "name": "?", "currentValue": "other", "options": choices}
    options = [select | {"id": f"its-{each}", "category": each} for each in categories]
    return {
        "session/new": {"result": {"sessionId": "one", "configOptions": options}},
        "session/set_config_option": {"result": {"configOptions": options}},
    }


def test_mcp_servers_go_to_new_and_loaded_sessions_with_their_keys_blanked(job, script, person):
    able = {"loadSession": True, "mcpCapabilities": {"http": True}}
    greeting = {"result": {"protocolVersion": 1, "agentCapabilities": able}}
    script.write(PROPOSE, [say("token-of-plum of-the-fig")], answers={"initialize": greeting})
    AcpAgent().strategize(job(mcp_servers=SERVERS))
    assert AcpAgent().execute(job(mcp_servers=SERVERS)) == "[redacted] [redacted]"
    for method in ("session/new", "session/load"):
        plum, fig = script.heard(method)[0]["mcpServers"]
        assert (plum["args"], fig["type"], fig["url"]) == (["--ripe"], "http", SERVERS["fig"].url)
    assert "old is passed over: this agent does not speak SSE" in person.shown


def test_the_model_and_the_mode_are_set_through_config_options(job, script):
    script.write(PROPOSE, answers=offering("model", "mode"))
    AcpAgent().strategize(job(agent={"acp_model": "small"}))
    chosen = [(it["configId"], it["value"]) for it in script.heard("session/set_config_option")]
    assert chosen == [("its-model", "small"), ("its-mode", "ask")]
    assert script.heard("session/set_mode") == []


REFUSING = {"session/set_config_option": {"error": {"code": -32602, "message": "Unknown"}}}


@pytest.mark.parametrize(
    ("answers", "said"), [({}, "own settings"), (offering("model") | REFUSING, "offers small, ask")]
)
def test_an_agent_that_cannot_take_the_model_does_no_work(job, script, answers, said):
    script.write(PROPOSE, answers=answers)
    with pytest.raises(AgentError) as raised:
        AcpAgent().strategize(job(agent={"acp_model": "large"}))
    assert (said in raised.value.hint, script.prompts) == (True, [])


def test_a_failure_that_codex_gives_as_a_reply_is_an_error(job, script):
    status = {"_meta": {"codex": {"threadStatus": {"type": "systemError"}}}}
    script.write([RENEW, ["update", "session_info_update", status], say("Out of order")])
    with pytest.raises(AgentError, match="failed: Out of order"):
        AcpAgent().execute(job())


def test_a_strategy_may_carry_questions(job, script):
    script.write([say(json.dumps(STRATEGY | {"questions": ["Which note?"]}))])
    assert AcpAgent().strategize(job()).questions == ("Which note?",)


def test_a_tools_input_that_follows_its_request_is_shown_at_the_gate(job, script, person):
    script.write(
        [["tool", {"kind": "other"}, "true", {"rawInput": {"drop": "users"}}], say("Done")]
    )
    AcpAgent().execute(job())
    assert "users" in person.asked[0].detail


def test_a_model_goes_with_an_agent_that_can_take_one(app, script, configure):
    configure(json.dumps({"agents": {"scripted": script.spec, "mod": {"command": "true"}}}))
    agent = app.plans.create_plan("Work", agent="scripted", model="small").agent
    assert (agent.acp_model, agent.model) == ("small", None)
    with pytest.raises(UsageError, match="cannot be chosen"):
        app.plans.create_plan("Work", agent="mod", model="small")


@pytest.mark.parametrize(
    ("options", "variable"),
    [
        ({"model": "anthropic:m"}, "ANTHROPIC_API_KEY"),
        ({"model": "m", "base_url": "http://localhost:8000", "api_key_env": "MINE"}, "MINE"),
    ],
)
def test_a_model_with_no_key_is_refused_before_a_plan_is_made(app, monkeypatch, options, variable):
    with pytest.raises(UsageError, match="has no key") as raised:
        app.plans.create_plan("Work", **options)
    assert variable in raised.value.hint
    monkeypatch.setenv(variable, "dummy")
    assert app.plans.create_plan("Work", **options).agent.model == options["model"]


@pytest.mark.parametrize(
    "options", [{"model": "ollama:m"}, {"model": "openai:m", "base_url": "http://localhost:8000"}]
)
def test_a_model_that_may_need_no_key_is_accepted(app, options):
    assert app.plans.create_plan("Work", **options).agent.model == options["model"]
