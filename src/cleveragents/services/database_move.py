"""Moving an installation from SQLite to PostgreSQL: all of it or nothing."""

from cleveragents.config.settings import Settings
from cleveragents.domain.errors import PlanError, UsageError, listed
from cleveragents.store.plans import PlanFilter, Standing
from cleveragents.store.store import SQLITE_FILE, Store
from cleveragents.store.transfer import copy_tables


def move_database(settings: Settings) -> dict[str, int]:
    """Copy this machine's database to the configured one, and return the rows of each table.

    The SQLite file is left as it was.
    """
    folder = settings.state_folder
    if not settings.database:
        raise UsageError(
            "There is no database to move to.",
            hint="Set CLEVERAGENTS_DATABASE_URL to an empty PostgreSQL database.",
        )
    if not (folder / SQLITE_FILE).exists():
        raise UsageError(f"There is no SQLite database in {folder}.", hint="Nothing needs moving.")
    source, target = Store(folder), Store(folder, settings.database)
    try:
        with source.database.transaction(), target.database.transaction():
            _require_at_rest(source)
            copied = copy_tables(source.database, target.database)
            for plan in target.plans.each(PlanFilter(standings=(Standing.RUNNABLE,))):
                if plan.project.is_remote and target.queue:
                    target.queue.add(plan)
        return copied
    finally:
        source.database.close()
        target.database.close()


def _require_at_rest(store: Store) -> None:
    if running := [plan_id for plan_id, _ in store.plans.owners()]:
        raise PlanError(
            f"These plans are running: {listed(running)}. Nothing was copied.",
            hint="With CLEVERAGENTS_DATABASE_URL unset, wait for them or cancel them.",
        )
