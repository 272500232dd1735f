"""One visit to every operation, which leaves the checkout as it found it. See wide.py."""

import shutil

from harness import require
from wide_scene import PROJECT, Scene, endpoints

from cleveragents import Plan
from tests.model_server import Answer, call, propose, say

CHECK = "grep -q changed large.txt"
PLAN = "/api/plans/{plan_id}"
ENDLESS = ("GET /api/events",)


def tour(scene: Scene) -> None:
    for part in (command_plan, model_plan, catalog, own_agent, served_plan, served_model, upkeep):
        part(scene)


def command_plan(scene: Scene) -> None:
    options = ("--command", scene.command, "--check", CHECK, "-p", "manual")
    plan = scene.start("run (to its first gate)", "Change things", *options)
    scene.answer("execute (command)", plan)
    require(len(_at(scene, plan, "select_tool").files) == scene.size.changed_files, "no change")
    for name in ("show", "diff", "log", "log --output", "explain", "pause", "resume"):
        scene.cli(name, plan)
    scene.cli("set-automation", plan, "review")
    for name in ("list", "list --all", "list --all --json"):
        scene.cli(name)
    scene.answer("apply", plan)
    _at(scene, plan, "applied")
    scene.cli("revert", plan)
    _at(scene, plan, "reverted")


def model_plan(scene: Scene) -> None:
    scene.model.will(*_script(scene), call("run", command="true"), say("Done"), say("Done again"))
    plan = scene.start("run (model)", "Write notes", *scene.model.options(), "-p", "supervised")
    scene.answer("execute (model)", plan)
    _at(scene, plan, "run_command")
    scene.answer("deny", plan, "Not that one")
    scene.answer("approve", plan)
    scene.answer("revise", plan, "Look again")
    _at(scene, plan, "select_tool")
    scene.cli("log (model)", plan)
    scene.answer("reject", plan)


def catalog(scene: Scene) -> None:
    profile, action = scene.folder / "profile.yaml", scene.folder / "action.yaml"
    profile.write_text("name: local/own\nextends: review\n")
    action.write_text("name: local/own\ntask: Do nothing\ncommand: 'true'\n")
    scene.cli("profile create", str(profile))
    scene.cli("profile update", str(profile))
    scene.cli("action create", str(action))
    plan = scene.start("use", "local/own", "-p", "manual")
    scene.cli("retry", plan)
    scene.cli("cancel", plan)
    for name in (
        "profile show",
        "profile simulate",
        "profile delete",
        "action show",
        "action delete",
    ):
        scene.cli(name, "local/own")
    scene.cli("project add", "second")
    scene.cli("project remove", "second")
    scene.cli("token create", "guest", "--role", "viewer")
    scene.cli("token revoke", "guest")
    for name in ("profile list", "action list", "project list", "token list"):
        scene.cli(name)


def own_agent(scene: Scene) -> None:
    """The methods that only programs call."""
    app, plans = scene.app, scene.app.plans
    plan = scene.with_log(plans.create_plan("Do", command="true", automation_profile="manual").id)
    plans.start_strategize(plan)
    plans.complete_strategize(plan)
    plans.should_auto_progress(plan)
    plans.execute_plan(plan)
    plans.start_execute(plan)
    large = plans.workspace(plan) / "large.txt"
    large.write_text(large.read_text().replace("00\n", "changed\n"))
    done = plans.complete_execute(plan)
    require(app.changes.hunks(done, 0) and app.changes.file_patch(done, 0), "no change")
    plans.apply_plan(plan, hunks={"large.txt": [0]})
    plans.revert_plan(plan)
    plans.resolve_automation_level()
    app.profiles.resolve_legacy_level("full_automation")
    app.config.proposed_checks(done.project)
    app.tokens.holder("nobody")


def served_plan(scene: Scene) -> None:
    plan = _queue(scene, command=scene.command, checks=[CHECK], automation_profile="manual")
    _answer(scene, plan, "strategy", strategy={"summary": f"{scene.command}; true"})
    _answer(scene, plan, "approve")
    change = _at(scene, plan, "select_tool").revision.digest
    for endpoint in sorted(endpoints()):
        if endpoint.startswith("GET") and endpoint not in ENDLESS:
            scene.http(endpoint, plan_id=plan, digest=change, position=0, number=1, name="base.css")
    scene.http(f"POST {PLAN}/pause", plan_id=plan)
    scene.http(f"POST {PLAN}/resume", {}, plan_id=plan)
    scene.http(f"POST {PLAN}/automation", {"automation_profile": "review"}, plan_id=plan)
    _answer(scene, plan, "approve")
    _at(scene, plan, "applied")
    scene.http(f"POST {PLAN}/revert", plan_id=plan)
    scene.app.run(plan)

    own = {"namespace": "local", "name": "served"}
    scene.http("POST /api/profiles", {"name": "local/served"})
    scene.http("PUT /api/profiles/{namespace}/{name}", {"name": "local/served"}, **own)
    scene.http("DELETE /api/profiles/{namespace}/{name}", **own)
    scene.http("POST /sign-in", {"secret": scene.token})
    scene.http("POST /sign-out")


def served_model(scene: Scene) -> None:
    scene.model.will(propose(), call("run", command="true"), propose())
    plan = _queue(scene, automation_profile="manual", **scene.model.agent())
    _answer(scene, plan, "revise", feedback="Look again")
    _answer(scene, plan, "deny")
    _answer(scene, plan, "reject")
    plan = _queue(scene, command="true", automation_profile="manual")
    scene.http(f"POST {PLAN}/retry", {}, plan_id=plan)
    scene.http(f"POST {PLAN}/cancel", plan_id=plan)


def upkeep(scene: Scene) -> None:
    scene.cli("init --check", CHECK)
    scene.cli("trust")
    scene.cli("config set --project", "checks", "true")
    scene.cli("config get", "checks")
    scene.cli("config schema", "config")
    scene.cli("completion", "bash")
    for name in ("config show", "stats", "doctor", "gc"):
        scene.cli(name)
    shutil.rmtree(scene.repo / ".cleveragents")
    scene.app.config.trust(scene.app.projects.get(PROJECT))


def _script(scene: Scene) -> list[Answer]:
    """A strategy, the size's number of steps, and then a command that waits at its gate."""
    steps = [
        call("write", path="notes.txt", content=f"{n}\n" * 50) for n in range(scene.size.steps)
    ]
    return [propose(), *steps, call("run", command="false")]


def _at(scene: Scene, plan_id: str, expected: str) -> Plan:
    plan = scene.app.ledger.get(plan_id)
    found = plan.waiting_on or plan.processing_state
    require(found == expected, f"the plan is at {found}, not {expected}: {plan.state.fault}")
    return plan


def _queue(scene: Scene, **options: object) -> str:
    reply = scene.http("POST /api/plans", {"project": PROJECT, "task": "Do", **options})
    return scene.app.run(scene.with_log(reply.json()["id"])).id


def _answer(scene: Scene, plan_id: str, verb: str, **body: object) -> None:
    """Answer the open question, and do the work that the server would."""
    digest = scene.app.ledger.get(plan_id).digest
    scene.http(f"POST {PLAN}/{verb}", {"digest": digest, **body}, plan_id=plan_id)
    scene.app.run(plan_id)
