"""Guides, skills and MCP servers reach each real agent's model, and none of them opens a gate."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.model_server import Answer, call
from tests.real_agents import mcp_server
from tests.real_agents.setups import acp_agents, start, write_files
from tests.support import WAITING

pytestmark = pytest.mark.real_agents


class Ways(NamedTuple):
    """Where an agent looks, and how its model uses a skill and the tool of the server `plum`."""

    guide: str
    own_folder: str
    project_folder: str
    use_skill: Callable[[str], Answer] | None
    plum_tool: str


WAYS = {
    "opencode": Ways(
        "AGENTS.md",
        ".config/opencode",
        ".opencode",
        lambda name: call("skill", name=name),
        "plum_pick_plum",
    ),
    "codex": Ways("AGENTS.md", ".codex", ".codex", None, "mcp__plum/pick_plum"),
    "claude": Ways(
        "CLAUDE.md",
        ".claude",
        ".claude",
        lambda name: call("Skill", skill=name),
        "mcp__plum__pick_plum",
    ),
    "gemini": Ways(
        "GEMINI.md",
        ".gemini",
        ".gemini",
        lambda name: call("activate_skill", name=name),
        "mcp_plum_pick_plum",
    ),
}


def skill(name, more=""):
    return f"---\nname: {name}\ndescription: All about the {name}\n{more}---\nFeed the {name}.\n"


def server(word):
    return {"command": "python", "args": ["-I", "mcp_server.py", word]}


def add_server(name, word, file):
    """To a file of the agent's own settings."""
    entry, text = server(word), file.read_text() if file.exists() else ""
    if name == "codex":
        text += f'\n[mcp_servers.{word}]\ncommand = "python"\nargs = {json.dumps(entry["args"])}\n'
    elif name == "opencode":
        local = {"type": "local", "command": ["python", *entry["args"]]}
        text = json.dumps(json.loads(text or "{}") | {"mcp": {word: local}})
    else:
        text = json.dumps(json.loads(text or "{}") | {"mcpServers": {word: entry}})
    write_files(file.parent, {file.name: text})


def unseen(request, *texts):
    return [text for text in texts if text.encode() not in request.raw]


@acp_agents
def test_guides_and_skills_reach_the_model(name, agent, model, cli, repo, env):
    ways = WAYS[name]
    own = {ways.guide: "I like otters.", "skills/lynx/SKILL.md": skill("lynx")}
    write_files(Path(env["HOME"], ways.own_folder), own)
    projects = {
        f"{ways.project_folder}/skills/ibis/SKILL.md": skill("ibis", "allowed-tools: Bash\n")
    }
    write_files(repo.path, projects | {ways.guide: "We indent with walruses."})
    repo.commit()
    start(cli, name)
    # Codex lists each skill's file, which its model then reads with a command.
    skills = [
        f"All about the {it}" if ways.use_skill else f"{it}/SKILL.md" for it in ("lynx", "ibis")
    ]
    expected = ("I like otters", "with walruses", *skills)
    assert unseen(model.requests[0], *expected) == []

    if ways.use_skill:
        model.will(ways.use_skill("lynx"), ways.use_skill("ibis"), agent.run("touch made"))
        assert cli("execute", "--json", code=WAITING).json["waiting_on"] == "run_command"
        assert "touch made" in cli("show").out
        assert unseen(model.requests[-1], "Feed the lynx", "Feed the ibis") == []


@acp_agents
def test_mcp_tools_reach_the_model_and_a_call_waits_for_a_person(
    name, agent, model, cli, repo, env, configure
):
    own_file, project_file = {
        "opencode": (".config/opencode/opencode.json", "opencode.json"),
        "codex": (".codex/config.toml", ".codex/config.toml"),
        "claude": (".claude.json", None),
        "gemini": (".gemini/settings.json", ".gemini/settings.json"),
    }[name]
    add_server(name, "pear", Path(env["HOME"], own_file))
    if project_file:
        add_server(name, "lime", repo.path / project_file)
    configure(json.dumps({"mcp_servers": {"fig": {"url": f"{model.url}/mcp/fig"}}}))
    repo.write(".mcp.json", json.dumps({"mcpServers": {"plum": server("plum")}}))
    repo.write("mcp_server.py", Path(mcp_server.__file__).read_text())
    repo.commit()
    cli("trust")
    start(cli, name)
    tools = ["pick_pear", "pick_fig", "pick_plum", *["pick_lime"] * bool(project_file)]
    assert unseen(model.requests[0], *tools) == []

    pick = call(WAYS[name].plum_tool, where="orchard")
    model.will(pick)
    assert cli("execute", "--json", code=WAITING).json["waiting_on"] == "run_command"
    shown = cli("show").out
    assert ("pick_plum" in shown, "orchard" in shown) == (True, True), shown
    model.will(pick, *agent.edit)
    assert cli("approve", "--json", code=WAITING).json["waiting_on"] == "select_tool"
    assert unseen(model.requests[-1], "The plum is ripe") == []


@pytest.mark.parametrize("name", ["claude"])
def test_no_rule_or_skill_of_the_persons_lets_claude_skip_a_gate(name, agent, model, cli, env):
    own = {
        "skills/lynx/SKILL.md": skill("lynx", "allowed-tools: Bash\n"),
        "settings.json": json.dumps({"permissions": {"allow": ["Bash"]}}),
    }
    write_files(Path(env["HOME"], ".claude"), own)
    start(cli, name)
    model.will(call("Skill", skill="lynx"))
    cli("execute", code=WAITING)
    model.will(call("Skill", skill="lynx"), agent.run("touch made"))
    assert cli("approve", "--json", code=WAITING).json["waiting_on"] == "run_command"
    assert "touch made" in cli("show").out


@pytest.mark.parametrize("name", ["claude"])
def test_claude_follows_a_projects_imports_and_rules(name, agent, model, cli, repo):
    guides = {"CLAUDE.md": "@docs/style.md", "docs/style.md": "Tabs are herons."}
    write_files(repo.path, guides | {".claude/rules/tests.md": "Tests are badgers."})
    repo.commit()
    start(cli, name)
    assert unseen(model.requests[0], "are herons", "are badgers") == []
