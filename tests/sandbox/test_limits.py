"""A runaway command fails its own plan, and the next one runs."""

import sys

import pytest

from cleveragents.sandbox import limits
from tests.sandbox.conftest import printed, run

RUNAWAYS = {
    "max_processes": (20, "for n in $(seq 30); do sleep 60 & done; wait"),
    "max_memory_mb": (
        100,
        f"{sys.executable} -c 'import time; x = b\"x\" * 2**28; time.sleep(60)'",
    ),
    "max_scratch_mb": (
        5,
        "for n in $(seq 60); do head -c 10M /dev/zero > $(mktemp); sleep 0.1; done",
    ),
}


@pytest.mark.parametrize("limit", RUNAWAYS)
def test_a_command_is_ended_at_a_limit(app, configure, any_backend_or_none, monkeypatch, limit):
    monkeypatch.setattr(limits, "LOOK_EVERY_SECONDS", 0.02)
    most, command = RUNAWAYS[limit]
    configure(f"limits: {{{limit}: {most}}}")
    assert f"limits.{limit}" in run(app, command).error
    assert printed(app, "sleep 0.1; echo ran") == "ran\n"
