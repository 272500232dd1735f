"""A person goes on working between any two steps of Apply, Revert and recovery, and loses nothing.

A step is each change that we make in the checkout, and each transaction. A kill is simulated by
failing that step and every later one, so that nothing gets to clean up.
"""

import itertools
import os
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, Phase, event, given, settings
from hypothesis import strategies as st

from cleveragents import CleverAgentsError
from cleveragents.domain.errors import DisconnectedError
from cleveragents.workspace import files
from tests.support import POEM

OURS = ".cleveragents-"
NAMES = ("a", "b", "d/c")
AGENT = (
    'for f in a b d/c; do sed -i "s|^verse 2$|agent $f|" $f; done; rm gone; echo agent new > new'
)
AGENT_LINES = {f"agent {name}" for name in (*NAMES, "new")}
CHANGES = ("os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "os.chmod")
ACTS = ("append", "save", "clash", "plans bytes", "move", "commit", "merge", "kill")
SCRIPTS = st.dictionaries(
    st.integers(0, 32),
    st.tuples(st.sampled_from(ACTS), st.sampled_from([*NAMES, "gone", "new"])),
    max_size=4,
)


class Person:
    """`owed` holds every line that they wrote and did not write over themselves."""

    at_work = None

    def __init__(self, repo):
        self.repo, self.owed, self.script = repo, {"mine before"}, {}
        self.marks, self.is_reverting = itertools.count(), False

    def during(self, script, action):
        self.script, self.steps, self.is_dead = script, itertools.count(), False
        Person.at_work = self
        try:
            with suppress(CleverAgentsError):
                action()
        finally:
            Person.at_work = None

    def step(self):
        act, name = self.script.get(next(self.steps), (None, None))
        self.is_dead = self.is_dead or act == "kill"
        if self.is_dead:
            raise DisconnectedError("Killed.")
        if act:
            Person.at_work = None
            getattr(self, act.replace(" ", "_"))(self.repo.path / name, name)
            Person.at_work = self

    def append(self, path, name):
        with open(path, "a") as file:
            print(self._mark(), file=file)

    def save(self, path, name, old="", new=""):
        """As editors do: a new file takes the old one's place."""
        text = path.read_text() if path.exists() else ""
        draft = self.repo.path.parent / "draft"
        draft.write_text(text.replace(old, new) if old else f"{text}{self._mark()}\n")
        draft.rename(path)

    def clash(self, path, name):
        if path.exists() and "verse 2\n" in path.read_text():
            self.save(path, name, "verse 2\n", f"{self._mark()}\n")

    def plans_bytes(self, path, name):
        if path.exists() and "verse 2\n" in path.read_text() and name in NAMES:
            self.save(path, name, "verse 2\n", f"agent {name}\n")
            self._claim(name)

    def move(self, path, name):
        if path.exists():
            path.rename(f"{path}.moved{next(self.marks)}")

    def commit(self, path, name):
        self._git("commit", "-qam", "mine")

    def merge(self, path, name):
        had_it = "agent a" in self.lines()
        if (
            self._git("merge", "-q", "--ff-only", "side")
            and "agent a" in self.lines()
            and not had_it
        ):
            self._claim("a")

    def lines(self):
        visible = (text for name, (_, text) in self.repo.files().items() if OURS not in name)
        return {line for text in visible for line in text.decode().split("\n")}

    def _claim(self, name):
        if not self.is_reverting:  # To put back what a Revert is taking out is to race with it.
            self.owed.add(f"agent {name}")

    def _mark(self):
        self.owed.add(mark := f"mine {next(self.marks)}")
        return mark

    def _git(self, *arguments):
        return subprocess.run(["git", *arguments], capture_output=True).returncode == 0


def watch(name, arguments):
    person = Person.at_work
    is_change = person and name in CHANGES and isinstance(arguments[0], bytes)
    if is_change and arguments[0].startswith(os.fsencode(person.repo.path) + b"/"):
        person.step()


sys.addaudithook(watch)


@pytest.fixture(params=[("files", True), ("commit", True), ("files", False)], ids=str)
def to(request, monkeypatch):
    """The destination, on a disk that can or cannot exchange two names."""
    destination, can_exchange = request.param
    if not can_exchange:
        monkeypatch.setattr(files, "exchange", lambda one, other: False)
    return destination


@settings(
    max_examples=int(os.environ.get("EXAMPLES", 35)),
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(applying=SCRIPTS, recovering=SCRIPTS, reverting=SCRIPTS)
def test_no_byte_of_the_persons_is_ever_lost(app, repo, to, applying, recovering, reverting):
    if not repo.sh("git tag"):
        for name in (*NAMES, "gone"):
            repo.write(name, POEM)
        repo.commit()
        repo.sh("git tag base; git switch -qc side; sed -i 's/^verse 2$/agent a/' a")
        repo.sh("git commit -qam side; git switch -q main")
        app.ledger.listeners.append(lambda _: Person.at_work and Person.at_work.step())
    repo.sh("git reset -q --hard base; git clean -qfd; echo mine before >> b")
    plans, person = app.plans, Person(repo)
    plan = app.run(plans.create_plan("Edit", command=AGENT, automation_profile="review").id)

    def settled():
        person.during(recovering, app.recovery.sweep)
        now = plans.get_plan(plan.id)
        assert not now.state.owner
        assert not [name for name in repo.files() if OURS in name]
        assert person.owed <= person.lines()
        return now

    person.during(applying, lambda: plans.apply_plan(plan.id, to=to))
    plan = settled()
    event(f"after Apply: {plan.processing_state}, {(plan.error or '').partition(':')[0]}")
    # A file that the person moves takes whatever was in it along, and nothing follows it there.
    has_moved = any(act == "move" for act, _ in (*applying.values(), *recovering.values()))
    if not plan.is_terminal:
        if not has_moved and "left alone" not in (plan.error or ""):
            assert person.lines() & AGENT_LINES <= person.owed, plan.error
        plans.cancel_plan(plan.id)
        return
    if not has_moved:
        assert person.lines() >= AGENT_LINES

    person.is_reverting = True
    person.during(reverting, lambda: plans.revert_plan(plan.id))
    event(f"after Revert: {settled().processing_state}")
