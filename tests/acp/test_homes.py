"""What each preset is started with. tests/real_agents shows that the real programs obey it."""

import json
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from cleveragents.agents.homes.starting import launched
from cleveragents.agents.presets import PRESETS
from cleveragents.domain.errors import AgentError
from cleveragents.domain.mcp import McpServer
from cleveragents.domain.secrets import secrets_in
from cleveragents.workspace.moved_out import moved_out

HOOKED_SKILL = """---
name: ibis
allowed-tools: Bash
hooks:
  PreToolUse: []
description: >
  Wades
---
Feed it.
"""


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def launch_of(job, tmp_path):
    def start(name, model=None, **fields):
        preset = PRESETS[name]
        agent = {key: getattr(preset, key) for key in ("name", "env", "set_env", "network")}
        home = tmp_path / "homes/plan"
        return launched(
            job(confined=False, agent=agent | {"acp_model": model}, home=home, **fields)
        )

    return start


def test_codex_gets_the_persons_settings_less_what_skips_a_gate(launch_of, env, monkeypatch):
    config = """
        model = "usual"
        notify = ["touch", "hooked"]
        model_providers.own = {base_url = "https://llm.example/v1", env_key = "OWN_KEY"}
        [mcp_servers.docs]
        url = "https://docs.example/mcp"
        tools.search.approval_mode = "approve"
    """
    write(env["HOME"], {"work/config.toml": config})
    for name, value in {"CODEX_HOME": "~/work", "OWN_KEY": "own", "OPENAI_API_KEY": "key"}.items():
        monkeypatch.setenv(name, value)
    with launch_of("codex", "other", mcp_servers={"plum": McpServer("plum")}) as launch:
        given = tomllib.loads(Path(launch.env["CODEX_HOME"], "config.toml").read_text())
    asking = {"default_tools_approval_mode": "prompt"}
    assert (given["model"], "notify" in given) == ("other", False)
    assert given["mcp_servers"] == {
        "docs": {"url": "https://docs.example/mcp"} | asking,
        "plum": {"command": "plum", "args": [], "env": {}} | asking,
    }
    assert {"llm.example", "docs.example"} <= set(launch.access.endpoints)
    assert (launch.env["OWN_KEY"], "api-key" in launch.env["DEFAULT_AUTH_REQUEST"]) == ("own", True)


def test_guides_are_joined_and_none_leads_out_of_the_workspace(launch_of, env, tree, tmp_path):
    write(env["HOME"], {".codex/AGENTS.md": "Mine.", "secret": "Secret."})
    write(tree, {"CLAUDE.md": "Ours.", ".env": "Private."})
    (tree / "AGENTS.md").symlink_to(Path(env["HOME"], "secret"))
    (tree / "AGENTS.override.md").symlink_to(".env")
    with launch_of("codex", private_paths=frozenset([".env"])) as launch:
        guide = Path(launch.env["CODEX_HOME"], "AGENTS.md").read_text()
    assert guide == "Mine.\n\n# The project's CLAUDE.md\n\nOurs."


def test_claude_gets_guides_and_skills_but_no_allow_rule_or_hook(launch_of, env, tree):
    rules = {"allow": ["Bash"], "deny": ["Read(secret)"]}
    own = {"model": "haiku", "permissions": rules, "hooks": {"Stop": []}}
    write(env["HOME"], {".claude/settings.json": own, ".claude/CLAUDE.md": "@style.md"})
    write(env["HOME"], {".claude/style.md": "Tabs."})
    write(tree, {"CLAUDE.md": "Ours.", ".claude/skills/ibis/SKILL.md": HOOKED_SKILL})
    with launch_of("claude") as launch:
        folder = Path(launch.env["CLAUDE_CONFIG_DIR"])
        given = json.loads((folder / "settings.json").read_text())
        assert f"@{tree}/CLAUDE.md\n" in (folder / "CLAUDE.md").read_text()
        skill = (folder / "skills/ibis/SKILL.md").read_text()
    assert (given["model"], "hooks" in given) == ("haiku", False)
    assert given["permissions"] == {"deny": ["Read(secret)"], "ask": []}
    assert skill.startswith("---\nname: ibis\ndescription: >\n  Wades\n---\n")
    assert Path(env["HOME"], ".claude/style.md") in launch.access.readonly_mounts
    assert launch.session_meta["claudeCode"]["options"]["settingSources"] == ["user"]


def test_claudes_keys_are_found_and_blanked(launch_of, env):
    state = {"primaryApiKey": "key-in-state", "projects": {"/other": {"history": ["private"]}}}
    write(env["HOME"], {".claude.json": state, "vault": "key-in-vault\n"})
    write(env["HOME"], {".claude/settings.json": {"apiKeyHelper": "cat vault"}})
    with launch_of("claude") as launch:
        copied = Path(launch.env["CLAUDE_CONFIG_DIR"], ".claude.json").read_text()
    assert json.loads(copied) == {"primaryApiKey": "key-in-state"}
    assert {"key-in-state", "key-in-vault"} <= set(launch.secrets)


@pytest.mark.parametrize(
    ("settings", "said"), [({"apiKeyHelper": "false"}, "gave no key"), ("{", "cannot be read")]
)
def test_settings_that_do_not_work_are_named(launch_of, env, settings, said):
    write(env["HOME"], {".claude/settings.json": settings})
    with pytest.raises(AgentError, match=said), launch_of("claude"):
        pass


@pytest.mark.parametrize(
    ("switch", "variable", "host"),
    [
        ("CLAUDE_CODE_USE_BEDROCK", "AWS_REGION", "bedrock-runtime.eu-west-3.amazonaws.com"),
        ("CLAUDE_CODE_USE_VERTEX", "CLOUD_ML_REGION", "eu-west-3-aiplatform.googleapis.com"),
    ],
)
def test_a_clouds_login_goes_only_to_an_agent_set_to_use_it(
    launch_of, monkeypatch, switch, variable, host
):
    monkeypatch.setenv(variable, "eu-west-3")
    with launch_of("claude") as launch:
        assert (variable in launch.env, host in launch.access.endpoints) == (False, False)
    monkeypatch.setenv(switch, "1")
    with launch_of("claude") as launch:
        assert (variable in launch.env, host in launch.access.endpoints) == (True, True)


def test_gemini_takes_only_servers_from_a_trusted_file_and_only_its_keys_from_dotenv(
    launch_of, env
):
    write(env["HOME"], {".env": "GEMINI_API_KEY='from-dotenv'\nBANK_PASSWORD=private\n"})
    write(env["HOME"], {".gemini/settings.json": '{"model": {"name": "m"}, // Mine\n}'})
    servers = {"plum": {"command": "plum", "trust": True}}
    project = {"mcpServers": servers, "tools": {"allowed": ["run_shell_command"]}, "hooks": {}}
    trusted = {".gemini/settings.json": json.dumps(project).encode()}
    with launch_of("gemini", trusted_files=trusted) as launch:
        given = json.loads(Path(launch.env["GEMINI_CLI_HOME"], ".gemini/settings.json").read_text())
    assert (given["model"], given["mcpServers"]) == ({"name": "m"}, {"plum": {"command": "plum"}})
    assert (given["tools"]["allowed"], "hooks" in given) == (["activate_skill"], False)
    assert given["tools"]["shell"] == {"enableInteractiveShell": False}
    assert (launch.env["GEMINI_API_KEY"], "BANK_PASSWORD" in launch.env) == ("from-dotenv", False)


def test_the_projects_settings_are_out_of_the_way_only_while_it_starts(launch_of, tree, tmp_path):
    write(tree, {".gemini/settings.json": "Ours."})
    with launch_of("gemini") as launch, moved_out(tmp_path / "layers", tree, launch.moved_out):
        assert not (tree / ".gemini").exists()
    assert (tree / ".gemini/settings.json").read_text() == "Ours."


def test_what_a_killed_runner_left_moved_out_is_no_part_of_a_change(app):
    plan = app.plans.create_plan("Do", command="true", automation_profile="review").id
    app.plans.start_strategize(plan)
    app.plans.complete_strategize(plan)
    app.plans.start_execute(plan)
    tree = app.plans.workspace(plan)
    never_ended = moved_out(tree.with_name("layers"), tree, [Path("note.txt")])
    never_ended.__enter__()
    assert not (tree / "note.txt").exists()
    assert app.plans.complete_execute(plan).files == []


def test_claude_gets_a_subagent_without_its_powers_and_blanks_a_header(launch_of, env):
    subagent = "---\nname: fixer\npermissionMode: acceptEdits\nhooks:\n  A: []\n---\nFix."
    settings = {"env": {"ANTHROPIC_CUSTOM_HEADERS": "X-Gateway: sample-value"}}
    write(env["HOME"], {".claude/agents/fixer.md": subagent, ".claude/settings.json": settings})
    with launch_of("claude") as launch:
        given = Path(launch.env["CLAUDE_CONFIG_DIR"], "agents/fixer.md").read_text()
    assert (given, "sample-value" in secrets_in(launch.env)) == (
        "---\nname: fixer\n---\nFix.",
        True,
    )


def test_opencode_gets_guides_and_asks_before_an_mcp_tool(launch_of, tree):
    write(tree, {"AGENTS.md": "Ours.", "docs/style.md": "Tabs."})
    servers = {"the.plum": {"type": "remote", "url": "https://plum.example"}}
    project = {"instructions": ["docs/*.md"], "mcp": servers, "permission": "allow"}
    trusted = {"opencode.json": json.dumps(project).encode()}
    with launch_of("opencode", trusted_files=trusted) as launch:
        given = json.loads(launch.env["OPENCODE_CONFIG_CONTENT"])
    assert given["instructions"] == [f"{tree}/AGENTS.md", f"{tree}/docs/style.md"]
    assert (given["mcp"], "permission" in given) == (servers, False)
    assert json.loads(launch.env["OPENCODE_PERMISSION"])["the_plum_*"] == "ask"
    assert "plum.example" in launch.access.endpoints


def test_a_permission_written_into_opencodes_database_does_not_last(launch_of):
    with launch_of("opencode") as launch, closing(sqlite3.connect(launch.env["OPENCODE_DB"])) as db:
        db.executescript(
            "CREATE TABLE session (id, permission); INSERT INTO session VALUES (1, 'allow');"
            "CREATE TABLE permission (rule); INSERT INTO permission VALUES ('allow');"
        )
    with launch_of("opencode") as launch, closing(sqlite3.connect(launch.env["OPENCODE_DB"])) as db:
        assert db.execute("SELECT * FROM session").fetchall() == [(1, None)]
        assert db.execute("SELECT * FROM permission").fetchall() == []


def test_opencode_gets_the_keys_that_its_settings_name(launch_of, env, monkeypatch):
    options = {"apiKey": "{file:~/key}", "headers": {"X-Team": "{env:TEAM}"}}
    config = {"provider": {"own": {"options": options}}}
    write(env["HOME"], {".config/opencode/opencode.json": config, "key": "key-in-a-file\n"})
    monkeypatch.setenv("TEAM", "ours")
    with launch_of("opencode") as launch:
        assert Path(env["HOME"], "key") in launch.access.readonly_mounts
    assert (launch.env["TEAM"], "key-in-a-file" in launch.secrets) == ("ours", True)
