import pytest


@pytest.fixture
def run(app):
    """Takes a command through its checks, under `review` unless another profile is given."""

    def run(command, *checks, profile="review", **options):
        options |= {"command": command, "checks": checks, "automation_profile": profile}
        return app.run(app.plans.create_plan("Work", **options).id)

    return run


@pytest.fixture
def log(app):
    return lambda plan: "\n".join(event.message for event in app.ledger.events(plan.id))
