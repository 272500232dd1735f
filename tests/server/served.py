"""A real server on a loopback port, and clients for it."""

import json
import threading
from contextlib import ExitStack

import httpx

from cleveragents.domain.access import Role
from cleveragents.server import serving
from cleveragents.server.background import BackgroundRunner
from cleveragents.server.site import Site
from cleveragents.server.web import build
from tests.support import eventually


class Client(httpx.Client):
    def __init__(self, url, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=url, headers=headers, trust_env=False, verify=False, timeout=30)
        self.token = token

    def start(self, command=None, profile="review", **fields):
        given = {"project": "poems", "task": "Tidy up", "automation_profile": profile, **fields}
        reply = self.post("/api/plans", json={"command": command, **given})
        assert reply.status_code == 201, reply.text
        return reply.json()

    def read(self, plan):
        return self.get(f"/api/plans/{plan['id']}").json()

    def until(self, plan, **wanted):
        """The plan, once its fields have these values."""
        return eventually(lambda: wanted.items() <= (now := self.read(plan)).items() and now)

    def propose(self, command="echo new > note.txt", profile="review", **fields):
        return self.until(self.start(command, profile, **fields), waiting_on="select_tool")

    def move(self, plan, verb, **body):
        return self.post(f"/api/plans/{plan['id']}/{verb}", json=body)

    def answer(self, plan, verb="approve", **body):
        return self.move(plan, verb, digest=plan["digest"] or plan["change_digest"], **body)


class InProcess(ExitStack):
    """With no `jobs`, it runs no plans."""

    def __init__(self, app, jobs=2):
        super().__init__()
        self.app, self.stopping = app, threading.Event()
        listener = self.enter_context(serving.listen("127.0.0.1", 0))
        port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.link = f"{self.url}/sign-in#{app.tokens.owner_key}"
        web = serving.WebServer(build(app, Site(self.url, port), self.stopping), self.stopping)
        if jobs:
            self.enter_context(BackgroundRunner(app, jobs, grace_seconds=0))
        thread = threading.Thread(target=web.run, args=([listener],))
        thread.start()
        self.callback(thread.join)
        self.callback(setattr, web, "should_exit", True)
        self.nobody = self.enter_context(Client(self.url))
        self.admin = self.client("root", "admin")
        self.approver = self.client("lead", "approver")
        self.viewer = self.client("wall", "viewer")

    def client(self, name, role):
        return self.enter_context(Client(self.url, self.app.tokens.create(name, Role(role))))


class Served:
    """The installed command, as a process."""

    def __init__(self, cli, *options, env=None):
        self._cli = cli
        self.process = cli.start("serve", "--port", 0, "--json", *options, env=env)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.announced = json.loads(line)
        self.url = f"http://127.0.0.1:{self.announced['port']}"

    def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
            self._cli.finish(self.process, code=0)
