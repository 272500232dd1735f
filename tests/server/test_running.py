"""Which plans the server runs, and what stopping it leaves."""

import json
import threading
from urllib.parse import urlsplit

from cleveragents.domain.access import Role
from cleveragents.server.background import BackgroundRunner
from tests.acp import script as acp
from tests.model_server import ModelServer, call, propose, say
from tests.server.served import Client, InProcess
from tests.support import USAGE, eventually, need_sandbox

ENDLESS = "echo half > note.txt; echo begun; sleep 600"


def start_endless(admin):
    plan = admin.start(ENDLESS)
    admin.until(plan, phase="execute", processing_state="processing")
    return plan


def test_plans_run_side_by_side_up_to_the_limit_and_apply_never_waits(server):
    admin = server.admin
    ready = admin.propose()
    first, _ = start_endless(admin), start_endless(admin)
    third = admin.start("echo new > other.txt")
    admin.answer(ready)
    admin.until(ready, processing_state="applied")
    assert admin.read(third)["processing_state"] == "queued"
    admin.move(first, "cancel")
    admin.until(third, waiting_on="select_tool")


def test_a_paused_plan_is_left_until_it_is_resumed(app, repo):
    paused, other = (app.plans.create_plan("Tidy", command="true") for _ in range(2))
    app.plans.pause_plan(paused.id)
    with InProcess(app) as server:
        server.admin.until({"id": other.id}, waiting_on="create_tool")
        assert app.plans.get_plan(paused.id).strategy is None
        server.admin.move({"id": paused.id}, "resume")
        server.admin.until({"id": paused.id}, waiting_on="create_tool")


def test_a_model_agent_stops_between_steps_and_the_next_server_carries_on(app, repo):
    need_sandbox()
    app.projects.add("poems", repo.path)
    asked, stopping = threading.Event(), threading.Event()

    def slowly(request):
        asked.set()
        stopping.wait()
        return call("run", command="echo once >> note.txt")

    with ModelServer(propose(), slowly, say("Done")) as model:
        with BackgroundRunner(app, 1, grace_seconds=60) as dispatcher:
            plan = app.plans.create_plan("Tidy", automation_profile="review", **model.agent())
            asked.wait()
            threading.Thread(
                target=lambda: (eventually(dispatcher.winding_down), stopping.set())
            ).start()
        assert app.plans.get_plan(plan.id).is_runnable
        with InProcess(app) as server:
            server.admin.until({"id": plan.id}, waiting_on="select_tool")
    assert app.changes.get(app.plans.get_plan(plan.id))[0].after.content == b"old\nonce\n"


def test_an_acp_agent_is_kept_for_its_answer_until_another_plan_needs_its_place(
    server, configure, tmp_path
):
    need_sandbox()
    script = acp.Script(tmp_path / "script")
    script.write(acp.PROPOSE, [acp.run("touch one"), acp.run("touch two")])
    configure(json.dumps({"agents": {"scripted": script.spec}}))
    admin = server.admin
    plan = admin.start(None, "supervised", agent="scripted")
    admin.answer(admin.until(plan, waiting_on="create_tool"))
    admin.answer(admin.until(plan, waiting_on="run_command"))
    assert admin.until(plan, waiting_on="run_command")["step"]["text"] == "touch two"
    assert len(script.prompts) == 2

    start_endless(admin)
    assert admin.read(plan)["processing_state"] == "processing"
    admin.propose()
    admin.until(plan, waiting_on="run_command", processing_state="queued")


def test_the_command_serves_beside_the_cli_and_stops_without_losing_work(serve, cli, app, repo):
    app.projects.add("poems", repo.path)
    served = serve("--grace", 0)
    with Client(served.url, app.tokens.create("root", Role.ADMIN)) as admin:
        key = urlsplit(served.announced["sign_in"]).fragment
        assert admin.post("/sign-in", json={"secret": key}).status_code == 200
        assert "Cannot listen" in cli("serve", "--port", served.announced["port"], code=USAGE).err
        cli("apply", admin.propose("echo new > other.txt")["id"])
        assert repo.read("other.txt") == "new\n"

        plan = start_endless(admin)
        eventually(lambda: "begun" in admin.get(f"/api/plans/{plan['id']}/output").text)
        with admin.stream("GET", "/api/events"):
            served.stop()
    stopped = app.plans.get_plan(plan["id"])
    assert (stopped.processing_state, stopped.files) == ("errored", ["note.txt"])
    assert repo.read("note.txt") == "old\n"


def test_the_server_can_be_stopped_as_soon_as_it_is_announced(serve):
    served = serve()
    served.stop()
    assert served.process.returncode == 0
