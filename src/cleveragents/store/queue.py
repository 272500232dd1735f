"""Our side of Procrastinate's queue. A job only says that a plan is worth a look.

Jobs are added through Procrastinate's versioned SQL function. That joins our transaction, and
spares every command but `worker` the import of the library.
"""

import msgspec

from cleveragents.domain.plan import Phase, Plan
from cleveragents.store.database import Table
from cleveragents.store.plans import Standing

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
# Procrastinate wakes workers for a new job, but not for one whose lock has just come free.
WAKE_ON_UNLOCK = """
CREATE FUNCTION wake_workers() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_notify('procrastinate_queue_v1#' || OLD.queue_name,
                      json_build_object('type', 'job_inserted', 'job_id', OLD.id)::text);
    RETURN NULL;
END $$;
CREATE TRIGGER wake_on_unlock AFTER DELETE ON procrastinate_jobs
    FOR EACH ROW WHEN (OLD.lock IS NOT NULL) EXECUTE FUNCTION wake_workers()
"""


class Queue(Table):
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
                self._database.rows(WAKE_ON_UNLOCK)

    def add(self, plan: Plan) -> None:
        """Queue the plan's phase. The Applies of one branch are handed out one at a time."""
        lock = plan.project.key if plan.phase is Phase.APPLY else None
        arguments = msgspec.json.encode({"plan_id": plan.id, "phase": plan.phase}).decode()
        with self._database.transaction():
            self._database.rows(
                DEFER,
                [plan.project.machine or ANYWHERE, TASK, PRIORITY[plan.phase], lock, arguments],
            )

    def idle_jobs(self) -> set[tuple[int, str]]:
        """The id and plan of each job that was handed out, though nobody is running its plan."""
        rows = self._database.rows(
            "SELECT job.id, plans.id FROM procrastinate_jobs AS job "
            "JOIN plans ON plans.id = job.args ->> 'plan_id' "
            "WHERE job.status = 'doing' AND plans.standing <> ?",
            [Standing.RUNNING.value],
        )
        return {(job_id, plan_id) for job_id, plan_id in rows}

    def drop(self, job_id: int) -> bool:
        """Take back a job that was handed out, and free its lock. False if it has ended."""
        sql = "DELETE FROM procrastinate_jobs WHERE id = ? AND status = 'doing' RETURNING id"
        return self._value(sql, job_id) is not None
