"""Large repositories and long histories, made quickly."""

import os
from pathlib import Path

from harness import require, run
from msgspec.structs import replace

from cleveragents import CleverAgents, Gate, Plan
from cleveragents.services.ledger import ID_LENGTH

FILES_PER_FOLDER = 100
TASK = "Add a note"


def source_path(number: int) -> str:
    return f"package{number // FILES_PER_FOLDER}/module{number}.py"


def repository(folder: Path, files: int) -> Path:
    """A packed repository with that many files committed, each different and of about 1 KB."""
    for number in range(files):
        path = folder / source_path(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"value_{line} = {number} * {line}\n" for line in range(45)))
    run("git", "init", cwd=folder)
    # With every object taken for a big one, git writes one pack instead of a file for each.
    run("git", "-c", "core.bigFileThreshold=1", "add", "--all", cwd=folder)
    run("git", "commit", "--quiet", "--message", "Start", cwd=folder)
    return folder


def waiting_plan(app: CleverAgents, repo: Path) -> Plan:
    """A plan that ran, passed its check, and waits to be applied."""
    options = {"command": "echo note > note.txt", "checks": ["test -f note.txt"]}
    plan = app.run(app.plans.create_plan(TASK, repo, automation_profile="review", **options).id)
    require(
        plan.waiting_on is Gate.SELECT_TOOL, f"the plan did not reach its gate: {plan.state.fault}"
    )
    return plan


def fill(app: CleverAgents, repo: Path, plans: int, waiting: int) -> None:
    """Store that many plans. The oldest are still waiting, and the rest were rejected."""
    plan = waiting_plan(app, repo)
    _copy(app, plan, waiting)
    _copy(app, app.plans.reject_plan(plan.id), plans - waiting - 1)


def _copy(app: CleverAgents, plan: Plan, copies: int) -> None:
    events = app.ledger.events(plan.id)
    with app.installation.store.database.transaction():
        for _ in range(copies):
            copy = replace(plan, id=os.urandom(ID_LENGTH // 2).hex())
            app.installation.store.plans.insert(copy)
            app.installation.store.events.append(copy.id, copy.updated_at, events)
