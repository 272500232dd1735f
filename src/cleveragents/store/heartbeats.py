"""Signs of life from processes that other machines cannot see. Times are the database's own."""

from cleveragents.store.database import Table
from cleveragents.store.plans import Standing

NOW = "date_part('epoch', clock_timestamp())"
FORGET_SECONDS = 24 * 3600

BEAT = f"""
INSERT INTO heartbeats AS old VALUES (?, ?, ?, {NOW}, {NOW}) ON CONFLICT (process) DO UPDATE
SET seen_at = excluded.seen_at,
    steady_since = CASE WHEN excluded.seen_at - old.seen_at > old.dead_after_seconds / 2
                   THEN excluded.seen_at ELSE old.steady_since END
"""
# Silence counts only while the judge was in touch itself, so an outage makes nobody look dead.
ABANDONED = """SELECT plans.id, plans.owner FROM plans
JOIN heartbeats AS judge ON judge.process = ?
LEFT JOIN heartbeats AS its ON its.process = split_part(plans.owner, ':', 3)
WHERE plans.standing = ? AND plans.machine IS NULL
AND judge.seen_at - GREATEST(its.seen_at, judge.steady_since)
    > COALESCE(its.dead_after_seconds, judge.dead_after_seconds)
"""


class HeartbeatTable(Table):
    def beat(self, process: str, dead_after_seconds: float, *, is_worker: bool) -> None:
        self._database.rows(BEAT, [process, int(is_worker), float(dead_after_seconds)])

    def end(self, process: str) -> None:
        """Forget this process, and any that fell silent long ago."""
        sql = f"DELETE FROM heartbeats WHERE process = ? OR seen_at < {NOW} - {FORGET_SECONDS}"
        self._database.rows(sql, [process])

    def workers_alive(self) -> int:
        count: int = self._value(
            "SELECT COUNT(*) FROM heartbeats "
            f"WHERE is_worker = 1 AND seen_at + dead_after_seconds > {NOW}"
        )
        return count

    def abandoned(self, judge: str) -> list[tuple[str, str]]:
        """The id and owner of each remote plan whose process has fallen silent."""
        rows = self._database.rows(ABANDONED, [judge, Standing.RUNNING.value])
        return [(plan_id, owner) for plan_id, owner in rows]
