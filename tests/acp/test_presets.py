from pathlib import Path

import pytest

from cleveragents.agents.presets import INSTALL_HINTS, PRESETS, program_of
from cleveragents.domain.agent import AgentSpec


def test_each_preset_names_its_program_and_how_to_install_it():
    assert {name: program_of(spec) for name, spec in PRESETS.items()} == {
        "opencode": "opencode",
        "codex": "codex-acp",
        "claude": "claude-agent-acp",
        "gemini": "gemini",
        "aider": "aider",
    }
    assert INSTALL_HINTS.keys() == PRESETS.keys()


@pytest.mark.parametrize(
    ("line", "program"), [("A='b c' D=e run x", "run"), ('"/my tools/run" x', "/my tools/run")]
)
def test_the_program_is_the_first_word_that_the_shell_would_run(line, program):
    assert program_of(AgentSpec(acp=line)) == program


def test_an_agent_can_renew_its_login_but_cannot_plant_a_setting(job, env):
    folder = Path(env["HOME"], ".codex")
    folder.mkdir()
    for name in ("auth.json", "config.toml", "history.jsonl"):
        (folder / name).write_text(f"{name}\n")
    codex = PRESETS["codex"]
    logged_in = job(agent={"mounts": codex.mounts, "readonly_mounts": codex.readonly_mounts})
    outcome = logged_in.sandbox.run(
        "cd ~/.codex; cat *; for f in auth.json config.toml hooks.json; do echo new > $f; done",
        timeout_seconds=30,
        access=logged_in.login(),
    )
    assert outcome.output.startswith("auth.json\nconfig.toml\n")
    assert "history" not in outcome.output
    assert {file.name: file.read_text() for file in folder.iterdir()} == {
        "auth.json": "new\n",
        "config.toml": "config.toml\n",
        "history.jsonl": "history.jsonl\n",
    }
