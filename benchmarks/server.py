"""How the server's answers grow with its plans and their changes: `python benchmarks/server.py`.

Each figure is a median over HTTP on loopback, against `cleveragents serve` in a scratch home.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles

from msgspec.structs import replace

from cleveragents import CleverAgents, Settings
from cleveragents.domain.access import Role
from cleveragents.domain.plan import Plan

ROUNDS = 100
APPROVALS = 30
# The server imports the model libraries as it starts, which is not what is measured here.
SETTLE_SECONDS = 8


class Server:
    def __init__(self, app: CleverAgents, repo: Path, port: int) -> None:
        self.app, self._repo = app, repo
        self._connection = HTTPConnection("127.0.0.1", port)
        self._headers = {"Authorization": f"Bearer {app.tokens.create('bench', Role.ADMIN)}"}

    def plan(self, command: str, profile: str = "review") -> Plan:
        queued = self.app.plans.create_plan(
            "Tidy up", self._repo, command=command, automation_profile=profile
        )
        return self.app.run(queued.id)

    def milliseconds(self, path: str, body: object = None) -> float:
        self._connection.close()  # The server drops one that has been idle.
        began = time.perf_counter()
        method, content = ("POST", json.dumps(body)) if body else ("GET", None)
        self._connection.request(method, path, content, self._headers)
        reply = self._connection.getresponse()
        text = reply.read()
        assert reply.status == 200, text
        return (time.perf_counter() - began) * 1000


@contextmanager
def served() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as name:
        home, repo = Path(name, "home"), Path(name, "repo")
        subprocess.run(["git", "init", "-q", repo], check=True)
        env = {"PATH": os.environ["PATH"], "HOME": name, "CLEVERAGENTS_HOME": str(home)}
        command = [sys.executable, "-m", "cleveragents", "serve", "--port", "0", "--json"]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
            try:
                port = json.loads(process.stdout.readline())["port"]
                with CleverAgents(Settings(home=home)) as app:
                    yield Server(app, repo, port)
            finally:
                process.terminate()


def fill(server: Server, total: int) -> None:
    """Plans that wait, errored, were rejected and landed, in turn, copied from real ones."""
    plans = server.app.plans
    kinds = [
        server.plan("echo > waits"),
        server.plan("false"),
        plans.reject_plan(server.plan("echo > rejected").id),
        server.plan("echo > landed", "full-auto"),
    ]
    with server.app.installation.store.database.transaction():
        for _, plan in zip(range(total - len(kinds)), cycle(kinds)):
            server.app.installation.store.plans.insert(replace(plan, id=os.urandom(6).hex()))


def compare(what: str, cases: dict[str, tuple[Server, str]]) -> None:
    """The cases take turns, so that a busy moment counts against each alike."""
    rounds = [[server.milliseconds(path) for server, path in cases.values()] for _ in range(ROUNDS)]
    medians = [median(times) for times in zip(*rounds, strict=True)]
    for name, figure in zip(cases, medians, strict=True):
        print(f"{f'{what}, {name}':<44}{figure:7.1f} ms{figure / medians[0]:7.2f}x")


def approval_to_start(server: Server) -> float:
    """Milliseconds from sending an approval to the start of Execute, by the plan's own log."""
    plan = server.plan("true", "manual")
    seen, sent_at = server.app.ledger.events(plan.id)[-1].id, time.time()
    server.milliseconds(f"/api/plans/{plan.id}/approve", {"digest": plan.digest})
    while (now := server.app.ledger.get(plan.id)).is_runnable or now.state.owner:
        time.sleep(0.1)
    later = server.app.ledger.events(plan.id, seen)
    return (next(event.at for event in later if event.kind == "started") - sent_at) * 1000


def main() -> None:
    os.environ.pop("CLEVERAGENTS_DATABASE_URL", None)
    with served() as small, served() as large:
        time.sleep(SETTLE_SECONDS)
        fill(small, 12)
        fill(large, 100_000)
        for what, path in (("Inbox", "/"), ("API list of 10", "/api/plans?limit=10")):
            compare(what, {"12 plans": (small, path), "100,000 plans": (large, path)})

        changes = {
            f"{files:,} files": small.plan(f"for n in $(seq {files}); do seq 20 > $n.py; done")
            for files in (2, 2000)
        }
        pages = {name: f"/plans/{plan.id}" for name, plan in changes.items()}
        compare("A plan's page", {name: (small, path) for name, path in pages.items()})
        diffs = {
            name: (small, f"{pages[name]}/changes/{plan.revision.digest}/files/1")
            for name, plan in changes.items()
        }
        compare("One file's diff", diffs)

        waits = [approval_to_start(large) for _ in range(APPROVALS)]
        print(f"{'Approval to start, median':<44}{median(waits):7.1f} ms")
        print(f"{'Approval to start, 95th percentile':<44}{quantiles(waits, n=20)[-1]:7.1f} ms")


if __name__ == "__main__":
    main()
