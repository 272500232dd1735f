import pytest

from tests.server.served import InProcess, Served


@pytest.fixture
def serve(cli):
    """Starts `cleveragents serve` in the scratch home, and stops it after the test."""
    started = []

    def start(*options, env=None):
        started.append(Served(cli, *options, env=env))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def server(app, repo):
    """The same server in this process, which is quicker. The repository is named `poems`."""
    app.projects.add("poems", repo.path)
    with InProcess(app) as server:
        yield server
