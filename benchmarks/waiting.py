"""What plans that wait at a gate cost a worker: its threads, its memory and its pace.

python benchmarks/waiting.py --plans 100000
"""

import argparse
import re
import statistics
import subprocess
import time
from pathlib import Path

from rig import Rig, report, rig

# Copies of one real waiting plan, each under an id of its own.
COPY = """
INSERT INTO plans (id, project_key, updated_at, standing, body)
SELECT copy, project_key, updated_at, standing, replace(body, id, copy)
FROM plans, (SELECT lpad(to_hex(n), 12, '0') AS copy FROM generate_series(1, ?::int) n) AS ids
WHERE id = ?
"""
SAMPLES = 10


def run_plan(cluster: Rig, profile: str) -> str:
    plan = cluster.app.plans.create_plan(
        "Add a file", "target", command="mktemp XXXXXXXX", automation_profile=profile
    )
    cluster.wait(cluster.is_at_rest)
    return plan.id


def measure(cluster: Rig) -> dict[str, float]:
    """Start a worker, let it land some plans, and see what it holds."""
    worker = cluster.start_worker("--concurrency", 1, "--dead-after", 6)
    cluster.await_workers()
    plans = [cluster.app.ledger.get(run_plan(cluster, "full-auto")) for _ in range(SAMPLES)]
    time.sleep(3)
    figures = {
        "threads": _status(worker, "Threads"),
        "peak_memory_mb": round(_status(worker, "VmHWM") / 1024, 1),
        "seconds_a_plan": round(
            statistics.median(p.updated_at - p.request.created_at for p in plans), 2
        ),
    }
    cluster.kill(worker)
    return figures


def _status(process: subprocess.Popen, field: str) -> int:
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--plans", type=int, default=100_000)
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    with rig() as cluster:
        cluster.add_remote("target")
        app, database = cluster.app, cluster.app.installation.store.database
        without = measure(cluster)
        plan = app.plans.create_plan(
            "Wait", "target", command="touch a", automation_profile="review"
        )
        database.rows(COPY, [given.plans - 1, app.run(plan.id).id])
        database.rows("ANALYZE plans")
        figures = {
            "waiting": database.rows("SELECT COUNT(*) FROM plans WHERE standing = 'waiting'")[0][0],
            "without": without,
            "with": measure(cluster),
            "jobs_in_queue": database.rows("SELECT COUNT(*) FROM procrastinate_jobs")[0][0],
        }
    report(figures, as_json=given.json)


if __name__ == "__main__":
    main()
