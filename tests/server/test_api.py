import json
from concurrent.futures import ThreadPoolExecutor

from cleveragents.server.faults import MAX_BODY_BYTES
from tests.model_server import ModelServer, call, propose, say


def test_a_plan_goes_through_both_gates_and_the_log_names_who_answered(server, repo):
    lead = server.approver
    plan = lead.until(server.admin.start("echo new > note.txt", "manual"), waiting_on="create_tool")
    assert lead.answer(plan).status_code == 200
    plan = lead.until(plan, waiting_on="select_tool")
    assert "+new" in lead.get(f"/api/plans/{plan['id']}/diff").text
    assert repo.read("note.txt") == "old\n"

    lead.answer(plan)
    lead.until(plan, processing_state="applied")
    assert repo.read("note.txt") == "new\n"
    assert lead.move(plan, "revert").json()["processing_state"] == "reverted"
    assert repo.read("note.txt") == "old\n"
    log = lead.get(f"/api/plans/{plan['id']}/events").json()
    people = [
        (event["kind"], event["actor"]) for event in log if event["actor"] in ("root", "lead")
    ]
    assert people == [("created", "root"), *[("approved", "lead")] * 2, ("notice", "lead")]


def test_no_answer_counts_without_the_digest_of_what_is_shown(server):
    plan = server.admin.propose()
    extras = {"revise": {"feedback": "More"}, "strategy": {"strategy": {"summary": "true"}}}
    for verb in ("approve", "reject", "deny", "revise", "strategy"):
        body = extras.get(verb, {})
        assert server.admin.move(plan, verb, **body).status_code == 400
        assert server.admin.move(plan, verb, digest=None, **body).status_code == 400
        for digest in ("", "0" * 64, plan["change_digest"]):
            assert server.admin.move(plan, verb, digest=digest, **body).status_code == 409
    assert server.admin.read(plan) == plan


def test_of_many_approvals_at_once_one_counts(server):
    plan = server.admin.until(
        server.admin.start("date > note.txt", "manual"), waiting_on="create_tool"
    )
    with ThreadPoolExecutor(8) as pool:
        statuses = pool.map(lambda _: server.approver.answer(plan).status_code, range(8))
    assert sorted(statuses) == [200, *[409] * 7]
    server.admin.until(plan, waiting_on="select_tool")


def test_only_the_chosen_files_land_and_choosing_none_is_refused(server, repo):
    plan = server.admin.propose("echo new > note.txt; echo new > other.txt")
    assert server.approver.answer(plan, only=[]).status_code == 400
    server.approver.answer(plan, only=["other.txt"])
    server.approver.until(plan, processing_state="applied")
    assert (repo.read("note.txt"), repo.read("other.txt")) == ("old\n", "new\n")


def test_a_models_steps_are_answered_and_it_reads_the_feedback(server):
    script = (propose("First"), propose("Second"), call("run", command="touch a"), say("Done"))
    with ModelServer(*script) as model:
        plan = server.admin.start(None, "supervised", **model.agent())
        lead = server.approver
        lead.answer(lead.until(plan, waiting_on="create_tool"), "revise", feedback="Be brief")
        lead.answer(lead.until(plan, waiting_on="create_tool"))
        waiting = lead.until(plan, waiting_on="run_command")
        assert "touch a" in lead.get(f"/plans/{plan['id']}").text
        lead.answer(waiting, "deny", reason="No new files")
        assert lead.until(plan, report="Done")["files"] == []
    assert b"Be brief" in model.requests[1].raw
    assert b"No new files" in model.requests[-1].raw


def test_pages_of_plans_follow_on_without_gaps(server):
    plans = [server.admin.start("true", "manual") for _ in range(5)]
    for plan in plans:
        server.admin.until(plan, waiting_on="create_tool")
    server.admin.move(plans[2], "cancel")
    query, seen = {"tray": "waiting", "project": "poems", "limit": 2}, []
    while query.get("before", True):
        page = server.viewer.get("/api/plans", params=query).json()
        seen.append([plan["id"] for plan in page["plans"]])
        query["before"] = page["next"]
    assert seen == [[plans[4]["id"], plans[3]["id"]], [plans[1]["id"], plans[0]["id"]]]


def events_of(stream):
    return (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))


def test_the_stream_follows_the_log_and_resumes_where_it_was_left(server):
    with server.viewer.stream("GET", "/api/events") as stream:
        plan = server.admin.start("true", "manual")
        first = next(events_of(stream))
    assert (first["kind"], first["plan_id"]) == ("created", plan["id"])
    resuming = {"Last-Event-ID": str(first["id"])}
    with server.viewer.stream("GET", f"/api/events?plan={plan['id']}", headers=resuming) as stream:
        assert next(events_of(stream))["kind"] == "started"


def test_revoking_a_token_ends_its_stream(server, app):
    with server.viewer.stream("GET", "/api/events") as stream:
        app.tokens.revoke("wall")
        assert list(events_of(stream)) == []


def test_a_custom_profile_is_created_updated_once_and_deleted(server):
    admin, path = server.admin, "/api/profiles/team/quick"
    made = admin.post("/api/profiles", json={"name": "team/quick", "extends": "review"}).json()
    assert (made["create_tool"], made["select_tool"]) == (0, 1)
    edited = made | {"select_tool": 0.9}
    assert [admin.put(path, json=edited).status_code for _ in range(2)] == [200, 409]
    assert admin.get("/api/profiles").json()[-1]["select_tool"] == 0.9
    assert [admin.delete(path).status_code for _ in range(2)] == [204, 404]


MALFORMED = [
    (b"", 400, "object"),
    (b"{", 400, "truncated"),
    (b"[]", 400, "object"),
    (b'{"project": "\xff"}', 400, "UTF-8"),
    (b'{"project": "poems", "task": "\\ud800"}', 400, "not valid JSON"),
    (b"[" * 100_000, 400, "nested"),
    (b'{"project": "poems", "tusk": "x"}', 400, "tusk"),
    (b'{"project": "poems"}', 400, "task"),
    (b'{"project": "poems", "task": "a\\u0000", "command": "true"}', 400, "NUL"),
    (b'{"project": "poems", "task": "x", "max_steps": 0}', 400, "max_steps"),
    (b'{"project": "poem", "task": "x"}', 404, "poems"),
    (b'{"project": "poems", "command": "true", "task": "%s"}' % (b"x" * 200_000), 400, "limit"),
    (b" " * (MAX_BODY_BYTES + 1), 413, "limit"),
    (iter([b" " * MAX_BODY_BYTES, b" "]), 413, "limit"),
]


def test_a_health_probe_may_ask_for_the_headers_alone(server):
    assert server.nobody.head("/healthz").status_code == 200


def test_a_malformed_request_is_refused_with_its_reason(server):
    for content, status, reason in MALFORMED:
        reply = server.admin.post("/api/plans", content=content)
        assert (reply.status_code, reason in reply.text) == (status, True), reply.text
    for path, status in [
        ("/api/plans/f", 404),
        ("/api/plans?limit=0", 400),
        ("/api/plans?state=waiting", 400),
        ("/api/plans?before=f", 404),
        ("/api/%00", 400),
        (f"/static/{'a' * 500}", 404),
    ]:
        reply = server.admin.get(path)
        assert (reply.status_code, set(reply.json())) == (status, {"error", "hint"})
    assert server.admin.get("/api/plans").json() == {"plans": [], "next": None}
