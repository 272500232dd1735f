"""A model's plan, whose history and edits must travel from machine to machine."""

import pytest

from cleveragents import CleverAgents, Settings
from tests.model_server import ModelServer, call, propose, say
from tests.support import need_sandbox


@pytest.fixture
def database():
    return "postgresql"


@pytest.fixture
def model():
    need_sandbox()
    with ModelServer() as server:
        yield server


def test_each_step_may_run_on_another_machine(app, remote, model, tmp_path):
    edit = call("edit", path="note.txt", old="old", new="new")
    model.will(propose(), edit, call("run", command="cp note.txt copy.txt"), say("Done"))
    plan = app.plans.create_plan("Renew", "api", automation_profile="manual", **model.agent("chat"))
    gates = []
    while not plan.is_terminal:
        with CleverAgents(Settings(home=tmp_path / f"machine{len(gates)}")) as machine:
            plan = machine.run(plan.id)
        if not plan.is_terminal:
            gates.append(plan.waiting_on)
            app.plans.approve_plan(plan.id)
    assert gates == ["create_tool", "edit_file", "run_command", "select_tool"]
    assert (remote.read("copy.txt"), len(model.requests)) == ("new\n", 4)


@pytest.mark.parametrize("network", [False, True])
def test_after_a_death_it_starts_afresh_unless_a_step_had_the_network(app, remote, model, network):
    model.will(propose(), call("run", command="true", network=network))
    plan = app.plans.create_plan("Renew", "api", automation_profile="manual", **model.agent("chat"))
    for _ in ("the strategy", "the step"):
        app.plans.approve_plan(app.run(plan.id).id)
    app.installation.store.owners.release(app.plans.start_execute(plan.id).state.owner)

    plan = app.plans.get_plan(plan.id)
    assert plan.processing_state == ("errored" if network else "queued")
    assert (app.installation.store.attachments.get(plan.id, "memory") is not None) == network
