"""One bug fix in a dirty repository, by each agent, with a scripted model that answers at once.

Time and memory are those of the whole process and its children. Everything runs offline, and each
agent has its own home and repository, warm from earlier runs. Linux only.
"""

import json
import os
import re
import shutil
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

import httpx
import installs
import memory
from harness import Ratio, Sample, arguments, interleaved, report, require, run, scratch, timed
from peers_contenders import AGENTS, CHECK, TASK

from tests.real_agents.model import Model
from tests.real_agents.setups import BUG, FIX
from tests.support import Cli, Repo, clean_environment, need_sandbox

PEERS = [name for name in AGENTS if name != "cleveragents"]
INTERPRETED = ("aider", "mini", "opencode")
SERVED = "cleveragents serve"
MEMORY_ROUNDS = 3
POLL_SECONDS = 0.015

SOURCE = "def add(a, b):\n{}\n\n\ndef double(a):\n    return 2 * a  # Not committed yet.\n"
TEST = """\
import unittest

from calc import add


class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)
"""
TESTS_PASSED = re.compile(r"Ran 1 test in \S+\s+OK")

Meter = Callable[[], AbstractContextManager[Sample]]


class Bench:
    """One agent, with its own model, home and repository."""

    def __init__(self, name: str, folder: Path, model: Model) -> None:
        folder.mkdir()
        self.name, self.model, self.env = name, model, clean_environment(folder)
        self.repo = Repo(folder / "repo", self.env)
        self.agent = AGENTS[name](model.url, self.repo.path)
        self.env |= self.agent.env
        for path, text in self.agent.files.items():
            self.repo.write(folder / "home" / path, text)
        self.repo.write("calc.py", f"def add(a, b):\n{BUG}\n")
        self.repo.write("test_calc.py", TEST)
        self.repo.commit()
        self.repo.write("notes.txt", "Not tracked.\n")

    def fix(self, meter: Meter) -> Sample:
        self.repo.write("calc.py", SOURCE.format(BUG))
        self.model.requests.clear()
        self.model.will(*self.agent.script)
        with meter() as sample:
            printed = self.work()
        self._verify(printed)
        sent = [len(request.raw) for request in self.model.requests]
        return sample | {"sent KB": sum(sent) / 1000, "requests": len(sent)}

    def work(self) -> str:
        return run(*self.agent.argv, cwd=self.repo.path, env=self.env)

    def _verify(self, printed: str) -> None:
        require(self.model.requests, f"{self.name} never asked the model:\n{printed}")
        results = "\n".join(self.model.requests[-1].results).replace("\\n", "\n")
        for done, what in (
            (len(self.model.requests) == len(self.agent.script), "follow the script"),
            (self.repo.read("calc.py") == SOURCE.format(FIX), "fix the bug and keep the edit"),
            (self.repo.read("notes.txt") == "Not tracked.\n", "keep the untracked file"),
            (TESTS_PASSED.search(printed + results), "see the tests pass"),
        ):
            require(done, f"{self.name} did not {what}:\n{printed}\n{results}")


class ServedBench(Bench):
    """Our agent in a running `serve`: from the request until a poll finds the plan applied."""

    @contextmanager
    def serving(self) -> Iterator[None]:
        cli = Cli(self.repo.path, self.env)
        cli("project", "add", "calc")
        token = cli("token", "create", "benchmark", "--role", "admin", "--json").json["token"]
        with cli.start("serve", "--port", "0", "--json") as server:
            try:
                require(ready := server.stdout.readline(), "the server did not start")
                url, headers = json.loads(ready)["url"], {"Authorization": f"Bearer {token}"}
                with httpx.Client(base_url=url, headers=headers) as self.client:
                    yield
            finally:
                server.terminate()

    def work(self) -> str:
        wanted = {"project": "calc", "task": TASK, "checks": [CHECK], "automation_profile": "ci"}
        reply = self.client.post("/api/plans", json=wanted | self.model.agent())
        while reply.is_success and not (plan := reply.json())["error"] and not plan["waiting_on"]:
            if plan["processing_state"] == "applied":
                break
            time.sleep(POLL_SECONDS)
            reply = self.client.get(f"/api/plans/{plan['id']}")
        return reply.text


def go_offline() -> None:
    """Start again with only loopback, and not as root, for whom Codex's sandbox fails."""
    if [name for _, name in socket.if_nameindex()] == ["lo"] and os.getuid():
        return
    require(shutil.which("bwrap"), "this benchmark needs bubblewrap")
    user = [] if os.getuid() else ["--unshare-user", "--uid", "1000", "--gid", "1000"]
    offline = ["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", *user]
    os.execvp("bwrap", ["bwrap", *offline, sys.executable, *sys.argv])


def ratios(medians: dict[str, Sample]) -> list[Ratio]:
    def against(peers: tuple[str, ...], unit: str, at_most: float | None = None) -> Ratio:
        best = min(peers, key=lambda name: medians[name][unit])
        ours, theirs = medians["cleveragents"][unit], medians[best][unit]
        return Ratio(f"cleveragents / {best}", unit, ours, theirs, at_most)

    return [
        against(INTERPRETED, "wall ms", 0.5),
        against(INTERPRETED, "peak MiB", 0.5),
        against(INTERPRETED, "sent KB"),
        against(("codex",), "wall ms"),
        against(("codex",), "peak MiB"),
        against(("codex",), "sent KB", 0.25),
        Ratio(
            f"{SERVED} / codex",
            "wall ms",
            *(medians[name]["wall ms"] for name in (SERVED, "codex")),
            0.5,
        ),
    ]


def main() -> None:
    parser = arguments(__doc__, rounds=5)
    installs.add_option(parser)
    options = parser.parse_args()
    installs.provide(options.peers, *PEERS)
    require(shutil.which("rg"), "opencode needs ripgrep's `rg` on the PATH")
    go_offline()
    with scratch() as folder, ExitStack() as running:
        need_sandbox()
        benches = [Bench(name, folder / name, running.enter_context(Model())) for name in AGENTS]
        timings = {bench.name: partial(bench.fix, timed) for bench in benches}
        served = ServedBench("cleveragents", folder / "serve", running.enter_context(Model()))
        # The server stops before memory is watched, or it would take a share of our libraries.
        with served.serving():
            medians = interleaved(timings | {SERVED: partial(served.fix, timed)}, options.rounds)
        for sample in medians.values():
            del sample["CPU ms"]  # It misses a running server, and commands in a sandbox.
        watched = {bench.name: partial(bench.fix, memory.watched) for bench in benches}
        peaks = interleaved(watched, min(options.rounds, MEMORY_ROUNDS), warm_ups=0)
        for name, sample in peaks.items():
            medians[name] |= sample
    report(options, medians, ratios(medians))


if __name__ == "__main__":
    main()
