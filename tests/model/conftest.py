from dataclasses import dataclass, field

import pytest

from cleveragents.agents.job import Job
from cleveragents.agents.model.agent import ModelAgent
from cleveragents.domain.agent import AgentSpec, Spend
from cleveragents.domain.gate import Reply
from cleveragents.sandbox.layout import Layout
from cleveragents.sandbox.sandbox import Sandbox
from tests.model_server import ModelServer, say
from tests.support import Repo, need_sandbox


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@dataclass
class Onlooker:
    """A supervisor that allows every step, and notes what it is told."""

    asked: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    shown: str = ""
    spend: Spend = field(default_factory=Spend)
    memory: bytes | None = None

    def ask(self, step):
        self.asked.append(step)
        return Reply("yes")

    def may_go_on(self):
        return True

    def should_stop(self):
        return False

    def seconds_left(self):
        return 600

    def output(self, text):
        self.shown += text

    def notice(self, message):
        self.shown += f"{message}\n"

    def record(self, *, spend=None, step=None, memory=None):
        self.spend += spend or Spend()
        self.steps += [step] if step else []
        self.memory = memory or self.memory


class Bench:
    """The agent alone, with no plan around it: a workspace, a real sandbox and the server."""

    def __init__(self, root, env, server):
        self.tree, self.checkout = Repo(root / "tree", env), Repo(root / "checkout", env)
        self.scratch = root / "scratch"
        self.scratch.mkdir()
        self.server, self.supervisor = server, Onlooker()
        self.agent, self.layout, self.job = server.agent(), {}, {}

    def strategize(self, *replies):
        return ModelAgent().strategize(self._job(replies))

    def execute(self, *replies):
        return ModelAgent().execute(self._job(replies))

    def results(self, *calls):
        """What the model is told after making these calls in Execute."""
        self.execute(sum(calls[1:], calls[0]), say("Done"))
        return self.server.requests[-1].results[-len(calls) :]

    def _job(self, replies):
        self.server.will(*replies)
        places = {"scratch": self.scratch, "layer": self.scratch.with_name("layers")}
        layout = Layout(tree=self.tree.path, checkout=self.checkout.path, **places, **self.layout)
        return Job(
            agent=AgentSpec(**self.agent),
            task="Fix it",
            sandbox=Sandbox(layout, need_sandbox()),
            supervisor=self.supervisor,
            arguments={},
            memory=self.supervisor.memory,
            **self.job,
        )


@pytest.fixture
def bench(tmp_path, env, server):
    need_sandbox()
    return Bench(tmp_path, env, server)
