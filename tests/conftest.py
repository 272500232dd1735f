import os
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from tests.support import POEM, Cli, Repo, clean_environment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def env(tmp_path):
    """A clean environment, in force in this process too."""
    clean = clean_environment(tmp_path)
    with mock.patch.dict(os.environ, clean | {"CI": os.environ.get("CI", "")}, clear=True):
        yield clean


@pytest.fixture
def repo(tmp_path, env, monkeypatch):
    """The current folder: a repository with `poem.txt` and `note.txt` committed."""
    repo = Repo(tmp_path / "repo", env)
    repo.write("poem.txt", POEM)
    repo.write("note.txt", "old\n")
    repo.commit()
    monkeypatch.chdir(repo.path)
    return repo


@pytest.fixture
def configure(env):
    """Writes the user's config file."""

    def write(text):
        home = Path(env["CLEVERAGENTS_HOME"])
        home.mkdir(exist_ok=True)
        (home / "config.yaml").write_text(text)

    return write


@pytest.fixture
def app(repo):
    from cleveragents import CleverAgents

    with CleverAgents() as app:
        yield app


@pytest.fixture
def cli(repo, env):
    return Cli(repo.path, env)
