"""What PostgreSQL spends on a whole plan, on an idle worker, and on a plan that is running.

    python benchmarks/database_cost.py --plans 200

Each plan has a check, and adds a file of 5 KB to one of four remotes.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

from rig import Rig, report, rig

from cleveragents.store.plans import Standing

WORKERS, REMOTES, RUNNING, WATCH_SECONDS = 2, 4, 8, 15
COUNTERS = """
SELECT txid_snapshot_xmax(txid_current_snapshot()), (pg_current_wal_insert_lsn() - '0/0')::bigint,
       (SELECT SUM(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables
        WHERE relname NOT LIKE 'procrastinate%')
"""


class Usage(NamedTuple):
    cpu_ms: float
    commits: int
    wal_bytes: int
    disk_bytes: int


class Meter:
    def __init__(self, cluster: Rig) -> None:
        self._cluster = cluster
        self._cpu_ns: dict[str, int] = {}

    def since_last_time(self) -> Usage:
        server = self._cluster.server.process.pid
        children = Path(f"/proc/{server}/task/{server}/children").read_text().split()
        for pid in (str(server), *children):  # One that has ended keeps its last reading.
            if (times := Path(f"/proc/{pid}/schedstat")).exists():
                self._cpu_ns[pid] = int(times.read_text().split()[0])
        [counters] = self._cluster.app.installation.store.database.rows(COUNTERS.strip())
        now = Usage(sum(self._cpu_ns.values()) / 1e6, *counters)
        last, self._last = getattr(self, "_last", now), now
        return Usage(*(new - old for new, old in zip(now, last, strict=True)))

    def cpu_ms_a_second(self) -> float:
        self.since_last_time()
        time.sleep(WATCH_SECONDS)
        return self.since_last_time().cpu_ms / WATCH_SECONDS


def create(cluster: Rig, plans: int, command: str) -> None:
    for number in range(plans):
        cluster.app.plans.create_plan(
            f"Plan {number}",
            f"target{number % REMOTES}",
            command=command,
            checks=["test -s README"],
            automation_profile="full-auto",
        )


def run(plans: int) -> dict[str, object]:
    with rig() as cluster:
        for number in range(REMOTES):
            cluster.add_remote(f"target{number}")
        for _ in range(WORKERS):
            cluster.start_worker("--concurrency", RUNNING // WORKERS)
        cluster.await_workers()
        meter, table = Meter(cluster), cluster.app.installation.store.plans
        idle = meter.cpu_ms_a_second()

        create(cluster, plans, "head -c 3750 /dev/urandom | base64 > $(mktemp XXXXXXXX)")
        while not cluster.is_at_rest():
            time.sleep(1)
        used = meter.since_last_time()
        if table.count(Standing.FINISHED) != plans:
            raise SystemExit("Not every plan landed.")

        create(cluster, RUNNING, "while sleep 1; do echo still working; done")
        cluster.wait(lambda: table.count(Standing.RUNNING) == RUNNING)
        time.sleep(3)
        busy = meter.cpu_ms_a_second()
        [(connections,)] = cluster.server.execute(
            "SELECT COUNT(*) FROM pg_stat_activity WHERE application_name = 'cleveragents'"
        )
    return {
        "cpu_ms_a_plan": round(used.cpu_ms / plans, 1),
        "commits_a_plan": round(used.commits / plans, 1),
        "wal_kb_a_plan": round(used.wal_bytes / plans / 1000, 1),
        "disk_kb_a_plan": round(used.disk_bytes / plans / 1000, 1),
        "cpu_ms_a_second_idle_worker": round(idle / WORKERS, 2),
        "cpu_ms_a_second_running_plan": round((busy - idle) / RUNNING, 2),
        "connections_a_worker": (connections - 1) / WORKERS,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--plans", type=int, default=200)
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    report(run(given.plans), as_json=given.json)


if __name__ == "__main__":
    main()
