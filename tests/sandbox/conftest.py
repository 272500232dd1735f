"""One suite for each back end that this machine has."""

import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

from cleveragents.sandbox import probe
from tests.support import lacking

BACKENDS = list(probe.candidates(shutil.which("bwrap")))
NAMES = [f"{each.name}-{getattr(each, 'overlays', None) or 'copies'}" for each in BACKENDS]


@pytest.fixture
def tmp_path():
    """Outside /tmp, which a sandbox may replace whole."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder).resolve()


@cache
def problem_with(backend):
    return probe.problem_with(backend, Path("/var/tmp"))


def use(backend, monkeypatch):
    if backend and problem_with(backend):
        lacking(f"{backend.name}, which {problem_with(backend)}")
    choice = probe.Choice(backend, () if backend else ("there is none",))
    monkeypatch.setattr(probe, "_choose", lambda *_: choice)
    return backend


@pytest.fixture(params=BACKENDS, ids=NAMES)
def backend(request, monkeypatch):
    return use(request.param, monkeypatch)


@pytest.fixture(params=[*BACKENDS, None], ids=[*NAMES, "none"])
def any_backend_or_none(request, monkeypatch):
    return use(request.param, monkeypatch)


def run(app, command, **options):
    options |= {"command": command, "automation_profile": "review"}
    return app.run(app.plans.create_plan("Look", **options).id)


def printed(app, command, **options):
    plan = run(app, f"({command}) 2>/dev/null; true", **options)
    assert plan.error is None
    return app.ledger.output(plan.id).tail


def printed_by_python(app, repo, program, **options):
    repo.write("program.py", program)
    return printed(app, f"{sys.executable} program.py 2>&1", **options)


def log(app, plan):
    return "\n".join(event.message for event in app.ledger.events(plan.id))
