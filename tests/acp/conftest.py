import shutil

import msgspec
import pytest

from cleveragents.agents.job import Job
from cleveragents.domain.agent import AgentSpec, Limits, Spend
from cleveragents.domain.gate import Reply
from cleveragents.sandbox.layout import Layout
from cleveragents.sandbox.sandbox import Sandbox
from tests.acp.script import Script
from tests.support import need_sandbox


class Person:
    """A supervisor that gives `replies` in order, then yes, and keeps all that it is told."""

    def __init__(self):
        self.replies, self.asked, self.steps = [], [], []
        self.shown, self.spend, self.memory = "", Spend(), None
        self.limits, self.paused, self.should_stop = Limits(), lambda: False, lambda: False

    def ask(self, step):
        self.asked.append(step)
        return self.replies.pop(0) if self.replies else Reply("yes")

    def may_go_on(self):
        if self.should_stop():
            raise self.limits.out_of_time()
        if error := self.limits.reached(self.spend):
            raise error
        return not self.paused()

    def output(self, text):
        self.shown += text

    def record(self, *, spend=None, step=None, memory=None):
        self.spend += (spend or Spend()) + Spend(steps=bool(step))
        self.steps += [step] if step else []
        self.memory = memory or self.memory


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path / "agent")


@pytest.fixture
def person():
    return Person()


@pytest.fixture
def tree(repo, tmp_path):
    """The workspace."""
    return shutil.copytree(repo.path, tmp_path / "tree")


@pytest.fixture
def job(repo, tree, tmp_path, script, person):
    """Makes the next job for the scripted agent, with the memory that it last recorded."""
    layout = Layout(
        tree=tree, checkout=repo.path, scratch=tmp_path / "scratch", layer=tmp_path / "layers"
    )
    layout.scratch.mkdir()

    def make(*, confined=True, agent=None, **fields):
        return Job(
            agent=msgspec.convert({"name": "scripted"} | script.spec | (agent or {}), AgentSpec),
            task="Renew the note",
            sandbox=Sandbox(layout, need_sandbox() if confined else None),
            supervisor=person,
            arguments={},
            memory=person.memory,
            **fields,
        )

    return make
