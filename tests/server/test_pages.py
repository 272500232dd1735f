"""What a plan's page offers at the less common stops."""

import re

from tests.model_server import ModelServer, call, propose, say


def page(client, plan):
    reply = client.get(f"/plans/{plan['id']}")
    assert reply.status_code == 200
    return reply.text


def buttons(client, plan):
    bar = page(client, plan).partition('id="question"')[2].partition("</section>")[0]
    return set(re.findall(r"<button[^>]*>(?:<svg.*?</svg> )?([^<]+)", bar))


def test_an_edit_and_a_repair_are_shown_and_can_be_answered(server):
    lead = server.approver
    with ModelServer(propose(), call("write", path="a.txt", content="<b>\n"), say("Done")) as model:
        plan = server.admin.start(None, "manual", checks=["false"], **model.agent())
        lead.answer(lead.until(plan, waiting_on="create_tool"))
        editing = lead.until(plan, waiting_on="edit_file", processing_state="queued")
        assert "<td>&lt;b&gt;</td>" in page(lead, plan)
        assert {"Allow", "Deny", "Reject"} <= buttons(lead, plan)
        assert buttons(server.admin, plan) - buttons(lead, plan) == {
            "Allow such steps for this plan"
        }
        lead.answer(editing)
        lead.until(plan, waiting_on="repair")
    assert {"Repair", "Revise", "Reject"} <= buttons(lead, plan)
    assert buttons(server.admin, plan) - buttons(lead, plan) == {"Apply, skipping the checks"}


def test_a_failure_after_apply_offers_to_revert_or_keep(server, configure, repo):
    configure("after_apply: ['false']")
    lead, plan = server.approver, server.admin.propose()
    lead.answer(plan)
    asked = lead.until(plan, waiting_on="revert")
    assert buttons(lead, plan) == {"Revert", "Keep it"}
    assert lead.answer(asked).json()["processing_state"] == "reverted"
    assert buttons(lead, plan) == set()
    assert repo.read("note.txt") == "old\n"


def test_a_diff_is_served_only_for_the_change_that_the_page_shows(server):
    plan = server.admin.propose()
    files = f"/plans/{plan['id']}/changes/%s/files/%d"
    asked = [(plan["change_digest"], 0), (plan["change_digest"], 1), ("0" * 64, 0)]
    assert [server.viewer.get(files % each).status_code for each in asked] == [200, 404, 409]


def test_a_project_with_a_broken_config_does_not_hide_the_form(server, repo):
    repo.write(".cleveragents/config.yaml", "chekcs: []")
    reply = server.approver.get("/new")
    assert "unknown key" in reply.text
    assert 'name="project"' in reply.text
