from pathlib import Path

import pytest

from cleveragents.domain.access import Role
from cleveragents.domain.errors import UsageError
from tests.server.served import Client
from tests.support import USAGE

AGENTS = "core: {automation_profile: review}\nagents: {tidy: {command: echo new > note.txt}}\n"


def signed_in(server, secret):
    """A client that holds what a browser keeps once it has signed in."""
    reply = server.nobody.post("/sign-in", json={"secret": secret})
    return server.enter_context(Client(server.url, reply.json()["secret"]))


def test_every_operation_needs_a_token_and_a_viewer_changes_nothing(server):
    plan = server.admin.propose()
    seen = {"digest": plan["digest"]}
    bodies = {
        "start_plan": {"project": "poems", "task": "x"},
        "revise": seen | {"feedback": "x"},
        "edit_strategy": seen | {"strategy": {"summary": "x"}},
        "set_automation": {"automation_profile": "manual"},
        **dict.fromkeys(("approve", "reject", "deny"), seen),
        **{name: {"name": "a/b"} for name in ("create_profile", "update_profile")},
    }
    for path, operations in server.nobody.get("/openapi.json").json()["paths"].items():
        url = path.format(plan_id=plan["id"], number=1, namespace="a", name="b")
        for method, operation in operations.items():
            assert server.nobody.request(method, url).status_code == 401, url
            if method != "get":
                body = bodies.get(operation["operationId"], {})
                assert server.viewer.request(method, url, json=body).status_code == 403, url
    change = f"/plans/{plan['id']}/changes/{plan['change_digest']}/files"
    for url in ("/", "/new", "/profiles", f"/plans/{plan['id']}", change, f"{change}/0"):
        assert [each.get(url).status_code for each in (server.nobody, server.viewer)] == [401, 200]
    assert server.viewer.read(plan) == plan | {"actions": [], "action_options": []}


def test_an_approver_starts_only_what_the_configuration_offers(server, repo, configure, app):
    configure(AGENTS)
    app.actions.create(
        {"name": "local/land", "task": "x", "command": "true", "automation_profile": "full-auto"}
    )
    usual = {"project": "poems", "task": "Tidy", "agent": "tidy"}
    for beyond in (
        {"command": "true", "agent": None},
        {"checks": ["true"]},
        {"model": "any", "agent": None},
        {"agent": "openai:any"},
        {"base_url": server.url},
        {"api_key_env": "HOME"},
        {"network": True},
        {"project": str(repo.path)},
        {"automation_profile": "trusted"},
        {"automation_level": "full_automation"},
        {"max_cost_usd": 6},
        {"action": "local/land", "task": None},
    ):
        assert server.approver.post("/api/plans", json=usual | beyond).status_code == 403, beyond
    repo.write("folder/file", "")
    for folder in (".", "folder", "../repo"):
        reply = server.approver.post("/api/plans", json=usual | {"project": folder})
        assert reply.status_code == 404
    assert server.approver.get("/api/plans").json()["plans"] == []

    for within in ({}, {"automation_profile": "manual", "max_cost_usd": 1}):
        assert server.approver.post("/api/plans", json=usual | within).status_code == 201


def test_an_approver_cannot_loosen_a_plan(server, configure):
    configure("apply_to: branch\n")
    lead, plan = server.approver, server.admin.propose()
    refused = [
        lead.move(plan, "automation", automation_profile="full-auto"),
        lead.move(plan, "resume", automation_profile="ci"),
        lead.move(plan, "retry", timeout_seconds=10**6),
        lead.answer(plan, always=True),
        lead.answer(plan, to="commit"),
        lead.answer(plan, "strategy", strategy={"summary": "true"}),
        lead.post("/api/profiles", json={"name": "team/loose"}),
    ]
    assert [reply.status_code for reply in refused] == [403] * len(refused)
    assert lead.read(plan) == plan | {"action_options": []}

    lead.move(plan, "pause")
    assert lead.move(plan, "resume", automation_profile="trusted").status_code == 403
    assert lead.move(plan, "resume", automation_profile="review").status_code == 200
    lead.move(plan, "automation", automation_profile="manual")
    assert lead.move(plan, "resume").json()["automation_profile"] == "manual"
    assert lead.move(plan, "automation", automation_profile="review").status_code == 403
    assert server.admin.move(plan, "automation", automation_profile="review").status_code == 200


def test_only_an_admin_who_saw_the_change_lands_it_over_failed_checks(server, repo):
    plan = server.admin.start("echo new > note.txt", checks=["false"])
    plan = server.admin.until(plan, processing_state="errored")
    assert server.approver.answer(plan, skip_checks=True).status_code == 403
    assert server.admin.answer(plan).status_code == 409
    assert server.admin.move(plan, "approve", digest="0", skip_checks=True).status_code == 409
    server.admin.answer(plan, skip_checks=True)
    server.admin.until(plan, processing_state="applied")
    assert repo.read("note.txt") == "new\n"


def test_a_profile_can_want_two_approvers_besides_the_author(server, repo):
    rules = {"name": "team/two", "extends": "review", "approvers": 2, "author_may_approve": False}
    server.admin.post("/api/profiles", json=rules)
    lead, plan = server.approver, server.admin.propose(profile="team/two")
    assert server.admin.answer(plan).status_code == 409
    assert [lead.answer(plan).status_code for _ in range(2)] == [200, 409]
    assert lead.move(plan, "automation", automation_profile="review").status_code == 403
    lead.move(plan, "pause")
    assert lead.move(plan, "resume").json()["approvals"] == ["lead"]
    assert lead.answer(plan).status_code == 409
    assert repo.read("note.txt") == "old\n"

    server.client("second", "approver").answer(plan)
    lead.until(plan, processing_state="applied")


def test_another_origin_changes_nothing(server):
    plan, browser = server.admin.propose(), signed_in(server, server.approver.token)
    pause = f"/api/plans/{plan['id']}/pause"
    for origin in ("http://elsewhere.invalid", "http://127.0.0.1:1", "null"):
        assert browser.post(pause, headers={"Origin": origin}).status_code == 403
    assert not browser.read(plan)["paused"]
    assert browser.post(pause, headers={"Origin": server.url}).json()["paused"]


def test_a_sign_in_cannot_renew_itself(server):
    browser = signed_in(server, server.viewer.token)
    assert browser.post("/sign-in", json={"secret": browser.token}).status_code == 401


def test_a_foreign_host_is_turned_away(server):
    for host in ("elsewhere.invalid", "127.0.0.1.elsewhere.invalid", "[", ""):
        assert server.admin.get("/api/plans", headers={"Host": host}).status_code == 421
    assert server.admin.get("/api/plans", headers={"Host": "localhost:1"}).status_code == 200


def test_behind_a_proxy_the_named_site_is_served(serve, cli):
    assert "no path" in cli("serve", "--url", "https://inbox.invalid/path", code=USAGE).err
    served = serve("--url", "https://inbox.invalid")
    site, _, key = served.announced["sign_in"].partition("/sign-in#")
    with Client(served.url) as proxy:
        headers = {"Host": "inbox.invalid", "Origin": site}
        reply = proxy.post("/sign-in", json={"secret": key}, headers=headers)
    assert reply.status_code == 200


def test_revoking_ends_a_token_and_its_sign_ins(server, app):
    browser = signed_in(server, server.approver.token)
    owner = signed_in(server, app.tokens.owner_key)
    assert owner.get("/api/me").json() == {"name": "tester", "role": "admin"}
    for name in ("lead", "tester"):
        app.tokens.revoke(name)
    server.client("lead", "admin")
    assert {each.get("/api/me").status_code for each in (server.approver, browser, owner)} == {401}
    assert browser.post("/sign-in", json={"secret": server.approver.token}).status_code == 401


def test_signing_out_ends_the_sign_in_on_the_server(server):
    browser = signed_in(server, server.viewer.token)
    browser.post("/sign-out")
    assert browser.get("/api/me").status_code == 401


def test_tokens_have_distinct_names_and_are_stored_hashed(cli, env):
    secret = cli("token", "create", "lead", "--role", "approver").out.strip()
    assert "already" in cli("token", "create", "LEAD", "--role", "admin", code=USAGE).err
    (listed,) = cli("token", "list", "--json").json
    assert (listed["name"], listed["role"]) == ("lead", "approver")
    for file in Path(env["CLEVERAGENTS_HOME"]).iterdir():
        assert secret.encode() not in file.read_bytes()
    cli("token", "revoke", "lead")
    assert "no token" in cli("token", "revoke", "lead", code=USAGE).err


@pytest.mark.parametrize("name", ["", "Runner", "profile review", "a\nb", "x" * 65])
def test_a_token_cannot_pose_as_something_else_in_the_log(app, name):
    with pytest.raises(UsageError):
        app.tokens.create(name, Role.VIEWER)
