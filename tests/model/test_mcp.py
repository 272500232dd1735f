"""MCP servers, made with the protocol's own library."""

import json
import socket
import subprocess
import sys

import pytest

from cleveragents.domain.mcp import McpServer
from cleveragents.domain.secrets import secrets_of
from tests.model_server import call, propose, say
from tests.support import eventually, need_sandbox

SERVER = """
import os, sys
from mcp.server import MCPServer

server = MCPServer("sea")

@server.tool()
def tide(port: str) -> str:
    \"""The tide\"""
    if port == "nowhere":
        raise ValueError(port)
    sees_home = os.path.exists(os.path.expanduser("~/x"))
    return f"high at {port}, {os.environ.get('SEA_TOKEN')}, {sees_home}"

server.run(*sys.argv[1:2], **({"port": int(sys.argv[2])} if sys.argv[2:] else {}))
"""
TIDE = call("mcp__sea__tide", port="Brest")


def test_a_projects_server_needs_trust_runs_in_the_sandbox_and_meets_a_gate(
    app, repo, server, monkeypatch
):
    need_sandbox()
    monkeypatch.setenv("MINE", "sample-token-value")
    repo.sh("touch ~/x")
    repo.write("server.py", SERVER)
    sea = {"command": "python", "args": ["server.py"], "env": {"SEA_TOKEN": "${MINE}"}}
    repo.write(".mcp.json", json.dumps({"mcpServers": {"sea": sea}}))

    def start():
        return app.run(
            app.plans.create_plan("Go", automation_profile="manual", **server.agent()).id
        )

    server.will(propose(), TIDE, propose())
    notices = [event.message for event in app.ledger.events(start().id)]
    assert any(".mcp.json are passed over" in each for each in notices)
    assert b"tide" not in server.requests[0].raw

    app.config.trust(app.projects.here())
    plan = start()
    assert (plan.waiting_on, plan.state.question.step.text) == (
        "run_command",
        "tide on the MCP server sea",
    )
    app.plans.approve_plan(plan.id)
    app.run(plan.id)
    assert server.requests[-1].results == ["high at Brest, [redacted], False"]


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_a_server_at_a_url_meets_the_network_gate(bench, transport, path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, "-c", SERVER, transport, str(port)]) as process:
        try:
            eventually(is_up)
            url = f"http://127.0.0.1:{port}/{path}"
            bench.job["mcp_servers"] = {"sea": McpServer(url=url, type=transport)}
            found, failed = bench.results(TIDE, call("mcp__sea__tide", port="nowhere"))
        finally:
            process.kill()
    assert (found[:13], failed[:6]) == ("high at Brest", "Error:")
    assert bench.supervisor.asked[0].gate == "use_network"


def test_a_server_that_fails_is_named_and_left_out(bench):
    bench.job["mcp_servers"] = {"sea": McpServer(command="no-such-program")}
    assert bench.execute(say("Done")) == "Done"
    assert "sea is left out" in bench.supervisor.shown
    assert "no-such-program: command not found" in bench.supervisor.shown


def test_a_key_is_known_wherever_a_server_was_given_it():
    given = {"A": "sample-one", "B": "sample-two", "C": "sample-three", "HOME": "/home/sample"}
    arguments = ("--auth", "${A}", "--api-key=sample-four", "${HOME}", "plain-argument")
    servers = McpServer("run", arguments, {"PAT": "${B}"}), McpServer(url="http://a.test/${C}/sse")
    found = {each for server in servers for each in secrets_of(server.with_variables(given), given)}
    assert found == {"sample-one", "sample-two", "sample-three", "sample-four"}


def test_a_value_that_a_server_was_given_is_blanked_everywhere_and_never_written_over(
    bench, monkeypatch
):
    monkeypatch.setenv("REGION", "sample-region")
    bench.job["mcp_servers"] = {"sea": McpServer(command="true", env={"R": "sample-region"})}
    bench.tree.write("a", "sample-region\n")
    rewrite = call("write", path="a", content="[redacted]\nmore\n")
    bench.results(call("run", command="cat a"), rewrite)
    assert bench.tree.read("a") == "sample-region\n"
    assert "sample-region" not in bench.supervisor.shown
