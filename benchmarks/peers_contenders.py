"""One bug, and how each agent is set up and scripted to fix it. See peers.py.

Every model takes the same course: read the file, edit it, run the tests, report. Ours also
proposes a strategy, and the tests run a second time as the plan's check. aider is handed the file
and runs the tests itself, so its model answers once.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import harness  # noqa: F401  It makes `tests` importable.

from tests.model_server import Answer, call, propose, say
from tests.real_agents import setups
from tests.real_agents.setups import BUG, FIX, Setup

TASK = "Fix add() in calc.py so that the tests pass."
CHECK = "python -B -m unittest -q"
REPORT = "add() now adds, and the tests pass."


class Agent(NamedTuple):
    """`files` go in its home folder."""

    argv: list[str]
    script: list[Answer]
    files: dict[str, str]
    env: dict[str, str]


def cleveragents(url: str, repo: Path) -> Agent:
    model = ["--model", "scripted", "--base-url", f"{url}/v1"]
    script = [
        call("read", path="calc.py"),
        propose("Make add() add", ["Replace - with +", "Run the tests"], ["calc.py"]),
        call("edit", path="calc.py", old=BUG, new=FIX),
        call("run", command=CHECK),
        say(REPORT),
    ]
    argv = ["cleveragents", "run", TASK, *model, "--check", CHECK, "--automation-profile", "ci"]
    return Agent(argv, script, {}, {})


def aider(url: str, repo: Path) -> Agent:
    setup = setups.aider(url)
    quiet = ["--no-analytics", "--no-check-update", "--no-show-release-notes", "--no-pretty"]
    careful = ["--no-auto-commits", "--no-dirty-commits", "--no-gitignore", "--no-auto-lint"]
    work = ["--yes-always", "--test-cmd", CHECK, "--auto-test", "--message", TASK, "calc.py"]
    return _agent(setup, ["aider", *quiet, *careful, *work], setup.edit[:1])


def mini(url: str, repo: Path) -> Agent:
    commands = ["cat calc.py", f"sed -i 's/{BUG}/{FIX}/' calc.py", CHECK]
    commands.append("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    env = {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"}
    return Agent(
        ["mini", "--yolo", "--exit-immediately", "--model", "openai/scripted", "--task", TASK],
        [call("bash", command=command) for command in commands],
        {},
        setups.aider(url).env | env,  # Both reach their model through LiteLLM.
    )


def opencode(url: str, repo: Path) -> Agent:
    setup, file = setups.opencode(url), repo / "calc.py"
    script = [call("read", filePath=str(file)), *setup.edit, setup.run(CHECK), say(REPORT)]
    # Without these it would try to install its plugin package at each start.
    lock = '{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}'
    installed = {"node_modules/.keep": "", "package-lock.json": lock}
    files = setup.files | {f".config/opencode/{name}": text for name, text in installed.items()}
    env = setup.env | {"OPENCODE_DISABLE_AUTOUPDATE": "1", "PWD": str(repo)}
    return Agent(["opencode", "run", "--title", "Fix", TASK], script, files, env)


def codex(url: str, repo: Path) -> Agent:
    setup = setups.codex(url)
    read, test = (call("exec_command", cmd=line, login=False) for line in ("cat calc.py", CHECK))
    script = [read, *setup.edit, test, say(REPORT)]
    return _agent(setup, ["codex", "exec", "--sandbox", "workspace-write", TASK], script)


def _agent(setup: Setup, argv: list[str], script: list[Answer]) -> Agent:
    return Agent(argv, script, setup.files, setup.env)


AGENTS: dict[str, Callable[[str, Path], Agent]] = {
    agent.__name__: agent for agent in (cleveragents, aider, mini, opencode, codex)
}
