"""The connection drops at a commit, which may have gone through. Each is tried both ways."""

from contextlib import contextmanager, suppress
from itertools import count

import pytest

from cleveragents.domain.errors import DisconnectedError
from cleveragents.services.lease import Watcher
from tests.support import need_sandbox


@pytest.fixture
def database():
    return "postgresql"


@pytest.mark.parametrize("went_through", [True, False])
def test_a_plan_lands_once_whichever_commit_is_in_doubt(app, remote, monkeypatch, went_through):
    need_sandbox()
    real, commits = app.ledger.open, count()

    @contextmanager
    def cut_at_commit(*arguments):
        with real(*arguments) as transition:
            yield transition
            is_cut = next(commits) == cut
            if is_cut and not went_through:
                raise DisconnectedError("Lost.")
        if is_cut:
            raise DisconnectedError("Lost.")

    monkeypatch.setattr(app.ledger, "open", cut_at_commit)
    for cut in count():
        commits = count()
        plan = app.plans.create_plan(
            f"Plan {cut}", "api", command="mktemp XXXXXX", automation_profile="full-auto"
        )
        while plan.is_runnable:
            with suppress(DisconnectedError):
                app.runner.run_phase(plan, Watcher())
            plan = app.plans.get_plan(plan.id)
        assert (plan.processing_state, plan.error) == ("applied", None)
        assert remote.subjects().count(f"Plan {cut}") == 1
        if next(commits) <= cut:
            break
    assert cut > 8
