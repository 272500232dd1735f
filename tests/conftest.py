import os
import signal
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from tests.support import POEM, Cli, Repo, clean_environment, lacking

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A script's background job ignores Ctrl-C, as would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="Run every test on PostgreSQL.")


def pytest_collection_modifyitems(config, items):
    for item in items if config.getoption("postgres") else ():
        if item.get_closest_marker("sqlite"):
            item.add_marker(pytest.mark.skip(reason="is about SQLite itself"))


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """A throwaway server, whose database `template` has our tables."""
    from benchmarks.throwaway_postgres import ThrowawayPostgres, programs
    from cleveragents.store.store import Store

    if not programs():
        lacking("PostgreSQL's server")
    with ThrowawayPostgres(fsync="off") as server:
        server.template = server.create_database()
        Store(tmp_path_factory.mktemp("template"), server.url(server.template)).database.close()
        yield server


@pytest.fixture
def postgres_url(postgres):
    name = postgres.create_database(postgres.template)
    yield postgres.url(name)
    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def database(request):
    """The kind of database in `env`. A test module may override or parametrize this."""
    return "postgresql" if request.config.getoption("postgres") else "sqlite"


@pytest.fixture
def env(tmp_path, database, request):
    """A clean environment, in force in this process too."""
    clean = clean_environment(tmp_path)
    if database == "postgresql":
        clean["CLEVERAGENTS_DATABASE_URL"] = request.getfixturevalue("postgres_url")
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
