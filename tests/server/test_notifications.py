import hmac
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cleveragents import CleverAgents
from cleveragents.domain.errors import DisconnectedError, UsageError
from cleveragents.notifications import notifier
from cleveragents.notifications.notifier import Notifier
from cleveragents.server.background import BackgroundRunner
from cleveragents.store.outbox import OutboxTable
from tests.support import WAITING, eventually

SECRET = "a secret of the tests"
SITE = "http://inbox.invalid"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.headers, body))
        self.server.open.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/moved")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(configure, env):
    """A receiver on loopback, configured as the channel `team`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as hook:
        hook.received, hook.statuses, hook.open = [], [], threading.Event()
        hook.open.set()
        hook.notifications = lambda: [json.loads(body) for _, body in hook.received]
        hook.address = f"127.0.0.1:{hook.server_port}"
        hook.config = (
            f"notifications: {{team: {{webhook: 'http://{hook.address}', secret_env: KEY}}}}"
        )
        configure(hook.config)
        os.environ["KEY"] = SECRET
        threading.Thread(target=hook.serve_forever, args=(0.01,)).start()
        yield hook
        hook.open.set()
        hook.shutdown()


def run(app, command="echo new > note.txt", profile="review"):
    return app.run(app.plans.create_plan("Tidy", command=command, automation_profile=profile).id)


def delivered(app):
    return not app.installation.store.database.rows("SELECT id FROM outbox")


def test_waiting_landing_and_failing_each_send_one_signed_webhook(app, hook):
    plan = run(app)
    app.plans.pause_plan(plan.id)
    app.plans.apply_plan(plan.id)
    failed = run(app, "echo private; false")
    with Notifier(app.installation, SITE):
        eventually(lambda: delivered(app))
    assert [(sent["event"], sent["waiting_on"], sent["url"]) for sent in hook.notifications()] == [
        ("waiting", "select_tool", f"http://inbox.invalid/plans/{plan.id}"),
        ("applied", None, f"http://inbox.invalid/plans/{plan.id}"),
        ("failed", None, f"http://inbox.invalid/plans/{failed.id}"),
    ]
    for headers, body in hook.received:
        signed = f"{headers['CleverAgents-Timestamp']}.".encode() + body
        expected = hmac.new(SECRET.encode(), signed, "sha256").hexdigest()
        assert headers["CleverAgents-Signature"] == f"sha256={expected}"
        assert b"private" not in body


@pytest.mark.parametrize("status", [500, 302])
def test_a_notification_that_was_not_taken_is_sent_again_by_the_next_notifier(app, hook, status):
    hook.statuses.append(status)
    run(app)
    with Notifier(app.installation, SITE):
        eventually(lambda: hook.received)
    with Notifier(app.installation, SITE):
        eventually(lambda: delivered(app))
    first, second = hook.notifications()
    assert first == second


def test_a_notification_whose_notifier_died_is_due_again_once_its_claim_ends(app, hook):
    at, outbox = run(app).updated_at, OutboxTable(app.installation.store.database)
    claimed = outbox.claim("team", now=at, until=at + 60)
    assert outbox.claim("team", now=at + 59, until=at + 119) is None
    assert outbox.claim("team", now=at + 60, until=at + 120).notification == claimed.notification


def test_a_notifier_with_no_address_defers_to_one_that_can_link(app, hook, monkeypatch):
    monkeypatch.setattr(notifier, "HEAD_START_SECONDS", 600)
    plan = run(app)
    with Notifier(app.installation), Notifier(app.installation), Notifier(app.installation, SITE):
        assert eventually(hook.notifications)[0]["url"] == f"{SITE}/plans/{plan.id}"

    monkeypatch.setattr(notifier, "HEAD_START_SECONDS", 0.1)
    app.plans.apply_plan(plan.id)
    with Notifier(app.installation):
        eventually(lambda: delivered(app))
    assert hook.notifications()[-1]["url"] is None


def test_a_long_outage_is_logged_once(app, hook, monkeypatch, caplog):
    tries = []

    def away(*_):
        tries.append(threading.get_ident())
        raise DisconnectedError("The database is away.")

    monkeypatch.setattr(app.installation.store.database, "rows", away)
    with Notifier(app.installation), BackgroundRunner(app, jobs=1, grace_seconds=0):
        eventually(lambda: sum(tries.count(each) > 2 for each in set(tries)) == 2)
    assert caplog.text.count("are held up") == caplog.text.count("Cannot look") == 1


def test_a_receiver_that_hangs_holds_up_no_plan(app, hook, repo):
    hook.open.clear()
    with Notifier(app.installation, SITE):
        plan = run(app)
        eventually(lambda: hook.received)
        assert app.plans.apply_plan(plan.id).processing_state == "applied"
        assert len(hook.received) == 1
        hook.open.set()


def test_several_notifiers_send_each_notification_once(app, hook):
    plans = {run(app, profile="manual").id for _ in range(12)}
    with (
        CleverAgents() as other,
        Notifier(app.installation, SITE),
        Notifier(other.installation, SITE),
    ):
        eventually(lambda: delivered(app))
    assert sorted(sent["plan_id"] for sent in hook.notifications()) == sorted(plans)


def test_the_server_delivers_what_the_cli_queued_before_it_started(serve, cli, hook):
    plan = cli("run", "Tidy", "--command", "true", "--json", code=WAITING).json
    served = serve(env={"KEY": SECRET})
    assert eventually(hook.notifications)[0]["url"] == f"{served.url}/plans/{plan['id']}"


def test_apprise_gets_the_events_that_its_channel_wants(app, hook, configure):
    configure(
        "server_url: https://inbox.invalid/\n"
        "notifications: {chat: {apprise_env: CHAT, events: [applied]}}"
    )
    os.environ["CHAT"] = f"json://{hook.address}"
    plan = app.plans.apply_plan(run(app).id)
    with Notifier(app.installation):
        eventually(lambda: delivered(app))
    (sent,) = hook.notifications()
    assert sent["message"].split() == ["Tidy", f"https://inbox.invalid/plans/{plan.id}"]


def test_a_project_cannot_set_up_notifications(app, hook, configure, repo):
    configure("")
    repo.write(".cleveragents/config.yaml", hook.config)
    app.config.trust(app.projects.here())
    assert run(app).waiting_on
    assert delivered(app)


def test_a_channel_that_cannot_sign_is_refused_at_the_start(app, hook, configure):
    del os.environ["KEY"]
    with pytest.raises(UsageError, match="KEY"):
        Notifier(app.installation)
    configure(hook.config.replace(", secret_env: KEY", ""))
    with pytest.raises(UsageError, match="secret_env"):
        Notifier(app.installation)
