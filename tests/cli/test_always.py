"""`approve --always`."""

import pytest

from tests.model_server import ModelServer, call, propose, say
from tests.support import FAILED, WAITING, need_sandbox

RUN, EDIT = call("run", command="true"), call("write", path="new", content="1")


@pytest.fixture
def at_first_command(cli):
    with ModelServer(propose(), RUN, call("run", command="ls"), EDIT, say("Done")) as server:

        def start():
            cli("run", "Go", *server.options(), code=WAITING)
            return cli("execute", code=WAITING).out

        yield start


def test_it_opens_that_gate_and_no_other(cli, at_first_command):
    need_sandbox()
    assert "--always" in at_first_command()
    assert cli("approve", "--always", "--json", code=WAITING).json["waiting_on"] == "edit_file"
    cli("approve", code=WAITING)
    assert "not a step" in cli("approve", "--always", code=FAILED).err


def test_with_no_sandbox_it_is_neither_offered_nor_taken(cli, repo, at_first_command):
    repo.write(".cleveragents/config.yaml", "core: {sandbox: off}")
    cli("trust")
    assert "--always" not in at_first_command()
    assert "every command asks" in cli("approve", "--always", code=FAILED).err
