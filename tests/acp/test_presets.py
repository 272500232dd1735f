import pytest

from cleveragents.agents.presets import INSTALL_HINTS, PRESETS, program_of
from cleveragents.domain.agent import AgentSpec
from cleveragents.services.agents import with_model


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


def test_aider_is_given_its_model_in_its_own_variable():
    assert with_model(PRESETS["aider"], "small").set_env["AIDER_MODEL"] == "small"
