import json

import pytest

from cleveragents.agents.presets import PRESETS, program_of
from tests.model_server import say
from tests.real_agents.model import Model
from tests.real_agents.setups import BUG, SETUPS, STRATEGY, need_offline_sandbox, write_files
from tests.support import need


@pytest.fixture
def model():
    need_offline_sandbox()
    with Model() as model:
        yield model


@pytest.fixture
def agent(name, model, env, repo, configure):
    """The named agent, logged in at home, and a repository with a bug."""
    need(program_of(PRESETS[name]))
    setup = SETUPS[name](model.url)
    write_files(env["HOME"], setup.files)
    env.update(setup.env)
    configure(json.dumps({"agents": {name: {"env": [*PRESETS[name].env, "LITELLM_*"]}}}))
    repo.write("calc.py", f"def add(a, b):\n{BUG}\n")
    repo.commit()
    if PRESETS[name].acp:
        model.will(say(STRATEGY))
    return setup
