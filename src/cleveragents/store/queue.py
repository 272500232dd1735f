"""Our side of Procrastinate's queue. A job only says that a plan is worth a look.

Jobs are added through Procrastinate's versioned SQL function. That joins our transaction, and
spares every command but `worker` the import of the library.
"""

import msgspec

from cleveragents.domain.plan import Plan
from cleveragents.domain.state import Phase
from cleveragents.store.database import Database, Table

TASK = "run_phase"
# The queue of remote projects. A local checkout's queue is named after its machine.
ANYWHERE = "anywhere"
# Later phases go first, so that a backlog of new plans does not hold up those under way.
PRIORITY = {Phase.STRATEGIZE: 0, Phase.EXECUTE: 1, Phase.APPLY: 2}

DEFER = (
    "SELECT procrastinate_defer_jobs_v1(ARRAY[ROW(?::varchar, ?::varchar, ?::integer, ?::text, "
    "NULL, ?::jsonb, NULL)::procrastinate_job_to_defer_v1])"
)
INSTALLED = "SELECT to_regclass('procrastinate_jobs') IS NOT NULL"


class Queue(Table):
    def __init__(self, database: Database, conninfo: str) -> None:
        super().__init__(database)
        self.conninfo = conninfo

    def install(self) -> None:
        """Create Procrastinate's tables, if need be. Any number of processes may do so at once."""
        if self._value(INSTALLED):
            return
        from procrastinate.schema import SchemaManager

        with self._database.transaction():
            self._database.rows("SELECT pg_advisory_xact_lock(hashtext('cleveragents queue'))")
            self._database.rows("LOCK TABLE migrations")  # Also refreshes the cached catalog.
            if not self._value(INSTALLED):
                self._database.rows(SchemaManager.get_schema())

    def add(self, plan: Plan) -> None:
        """Queue the plan's phase. One branch's Applies and Reverts are handed out in turn."""
        lock = plan.project.key if plan.phase is Phase.APPLY else None
        arguments = msgspec.json.encode({"plan_id": plan.id, "phase": plan.phase}).decode()
        with self._database.transaction():
            self._database.rows(
                DEFER,
                [plan.project.machine or ANYWHERE, TASK, PRIORITY[plan.phase], lock, arguments],
            )
