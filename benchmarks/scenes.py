"""Large repositories and long histories, made quickly."""

import os
from pathlib import Path

from harness import run
from msgspec.structs import replace

from cleveragents import CleverAgents, Plan
from cleveragents.services.ledger import ID_LENGTH

FILES_PER_FOLDER = 100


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


def multiply(app: CleverAgents, plan: Plan, copies: int) -> None:
    """Store copies of a plan that really ran, each with its log."""
    events = app.ledger.events(plan.id)
    with app.store.database.transaction():
        for _ in range(copies):
            copy = replace(plan, id=os.urandom(ID_LENGTH // 2).hex(), workspace_claim=None)
            app.store.plans.insert(copy)
            app.store.events.append(copy.id, copy.updated_at, events)
