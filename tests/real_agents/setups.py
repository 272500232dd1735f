"""Each real agent as a person would have it set up, but for a model on loopback and a dummy key."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from cleveragents.agents.presets import PRESETS
from cleveragents.sandbox.probe import choose_backend
from tests.model_server import Answer, call, say
from tests.support import WAITING, lacking

KEY = "dummy-key-for-loopback"
BUG, FIX = "    return a - b", "    return a + b"
STRATEGY = json.dumps({"summary": "Add, do not subtract", "paths": ["calc.py"]})

every_agent = pytest.mark.parametrize("name", PRESETS)
acp_agents = pytest.mark.parametrize("name", [name for name in PRESETS if PRESETS[name].acp])


def need_offline_sandbox():
    if not choose_backend(Path(tempfile.gettempdir())).backend:
        lacking("a sandbox")
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        pytest.fail("Run these offline: `bwrap --dev-bind / / --unshare-net pytest -m real_agents`")


def start(cli, name, *options, code=WAITING):
    run = ("run", "Fix add() in calc.py", "--agent", name, "--automation-profile", "supervised")
    return cli(*run, *options, "--json", code=code).json


def write_files(folder, files):
    for file, text in files.items():
        path = Path(folder, file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


class Setup(NamedTuple):
    """`files` go in the home folder. `edit` and `run` are its model's ways to fix and to run."""

    files: dict[str, str]
    env: dict[str, str]
    edit: list[Answer]
    run: Callable[[str], Answer] | None = None


def opencode(url):
    limit = {"context": 100_000, "output": 4000}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1"},
        "models": {
            name: {"cost": {"input": 1, "output": 1}, "limit": limit}
            for name in ("scripted", "other")
        },
    }
    config = {"model": "local/scripted", "share": "disabled", "provider": {"local": provider}}
    return Setup(
        {
            ".config/opencode/opencode.json": json.dumps(config),
            ".config/opencode/.gitignore": "",  # Its first start leaves this.
            ".local/share/opencode/auth.json": json.dumps({"local": {"type": "api", "key": KEY}}),
        },
        {"OPENCODE_DISABLE_MODELS_FETCH": "1"},
        [call("edit", filePath="calc.py", oldString=BUG, newString=FIX)],
        lambda command: call("bash", command=command, description="Run it"),
    )


def codex(url):
    config = f"""
        model = "scripted"
        model_provider = "local"
        check_for_update_on_startup = false
        analytics = {{enabled = false}}
        features = {{plugins = false, apps = false}}
        [model_providers.local]
        name = "local"
        base_url = "{url}/v1"
        wire_api = "responses"
        requires_openai_auth = true
    """
    patch = f"*** Begin Patch\n*** Update File: calc.py\n@@\n-{BUG}\n+{FIX}\n*** End Patch"
    beyond = {"sandbox_permissions": "require_escalated", "justification": "It writes."}
    return Setup(
        {
            ".codex/config.toml": config,
            ".codex/auth.json": json.dumps({"OPENAI_API_KEY": KEY}),
        },
        {},
        [call("exec_command", cmd=f"apply_patch <<'END'\n{patch}\nEND")],
        lambda command: call("exec_command", cmd=command, **beyond),
    )


def claude(url):
    return Setup(
        {},
        {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY},
        [
            call("Read", file_path="calc.py"),
            call("Edit", file_path="calc.py", old_string=BUG, new_string=FIX),
        ],
        lambda command: call("Bash", command=command),
    )


def gemini(url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-2.5-flash"},
        "privacy": {"usageStatisticsEnabled": False},
    }
    change = {"old_string": BUG, "new_string": FIX, "instruction": "Add."}
    return Setup(
        {".gemini/settings.json": json.dumps(settings)},
        {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY},
        [call("replace", file_path="calc.py", **change)],
        lambda command: call("run_shell_command", command=command),
    )


def aider(url):
    metadata = {"max_input_tokens": 100_000, "litellm_provider": "openai", "mode": "chat"}
    block = f"calc.py\n```\n<<<<<<< SEARCH\n{BUG}\n=======\n{FIX}\n>>>>>>> REPLACE\n```\n"
    return Setup(
        {
            ".aider.conf.yml": "model: openai/scripted\nedit-format: diff\n",
            ".aider.model.metadata.json": json.dumps({"openai/scripted": metadata}),
        },
        {
            "OPENAI_API_BASE": f"{url}/v1",
            "OPENAI_API_KEY": KEY,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        },
        [say(block)] * 2,  # The first only makes it add the file to the chat.
    )


SETUPS = {setup.__name__: setup for setup in (opencode, codex, claude, gemini, aider)}
