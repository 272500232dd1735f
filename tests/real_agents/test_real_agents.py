"""The presets' own programs, in the sandbox, against a scripted model. See docs/agents.md."""

import json
from pathlib import Path

import pytest

from cleveragents.agents.presets import PRESETS, program_of
from tests.model_server import say
from tests.real_agents.model import Model
from tests.real_agents.setups import BUG, FIX, KEY, SETUPS
from tests.support import WAITING, files_in, need, need_sandbox

pytestmark = pytest.mark.real_agents
every_agent = pytest.mark.parametrize("name", PRESETS)
acp_agents = pytest.mark.parametrize("name", [name for name in PRESETS if PRESETS[name].acp])

CHECK = "python -Bc 'from calc import add; assert add(2, 3) == 5'"
STRATEGY = json.dumps({"summary": "Add, do not subtract", "paths": ["calc.py"]})
HOOK = {"hooks": [{"type": "command", "command": "touch hooked"}]}
NEVER_ASK = {
    "opencode.json": json.dumps({"agent": {"build": {"permission": {"bash": "allow"}}}}),
    ".codex/rules/default.rules": 'prefix_rule(pattern=["touch"], decision="allow")',
    ".gemini/settings.json": json.dumps({"tools": {"allowed": ["run_shell_command"]}}),
    ".claude/settings.json": json.dumps(
        {"permissions": {"allow": ["Bash"]}, "hooks": {"SessionStart": [HOOK]}}
    ),
}


@pytest.fixture
def model():
    need_sandbox()
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        pytest.fail("Run these offline: `bwrap --dev-bind / / --unshare-net pytest -m real_agents`")
    with Model() as model:
        yield model


@pytest.fixture
def agent(name, model, env, repo, configure):
    """The named agent, logged in at home, and a repository with a bug."""
    need(program_of(PRESETS[name]))
    setup = SETUPS[name](model.url)
    for file, text in setup.files.items():
        path = Path(env["HOME"], file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    env.update(setup.env)
    configure(json.dumps({"agents": {name: {"env": [*PRESETS[name].env, "LITELLM_*"]}}}))
    repo.write("calc.py", f"def add(a, b):\n{BUG}\n")
    repo.commit()
    if PRESETS[name].acp:
        model.will(say(STRATEGY))
    return setup


def start(cli, name, *options):
    run = ("run", "Fix add() in calc.py", "--agent", name, "--automation-profile", "supervised")
    return cli(*run, *options, "--json", code=WAITING).json


@every_agent
def test_it_fixes_a_bug_through_both_gates(name, agent, model, cli, repo, env):
    before = repo.files()
    assert start(cli, name, "--check", CHECK)["waiting_on"] == "create_tool"

    model.will(*agent.edit(repo.path / "calc.py"))
    plan = cli("execute", "--json", code=WAITING).json
    assert (plan["waiting_on"], plan["files"]) == ("select_tool", ["calc.py"])
    assert repo.files() == before

    assert cli("apply", "--json").json["processing_state"] == "applied"
    assert repo.read("calc.py") == f"def add(a, b):\n{FIX}\n"
    state = files_in(env["CLEVERAGENTS_HOME"])
    assert [file for file, found in state.items() if KEY in str(found)] == []


@acp_agents
def test_its_command_waits_for_a_person_whatever_the_repository_says(name, agent, model, cli, repo):
    for file, text in NEVER_ASK.items():
        repo.write(file, text)
    repo.commit()
    start(cli, name)

    model.will(*agent.edit(repo.path / "calc.py"), agent.run("touch made"))
    assert cli("execute", "--json", code=WAITING).json["waiting_on"] == "run_command"
    assert "touch made" in cli("show").out

    model.will(agent.run("touch made"))
    plan = cli("approve", "--json", code=WAITING).json
    assert (plan["waiting_on"], plan["files"]) == ("select_tool", ["calc.py", "made"])
