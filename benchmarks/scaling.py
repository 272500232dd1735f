"""Throughput of one worker and of several, when agents mostly wait.

    python benchmarks/scaling.py --workers 8

Each worker runs one plan at a time, and every plan lands on the same branch.
"""

import argparse
import time

from rig import git, report, rig


def plans_a_minute(workers: int, each: int, wait_seconds: float) -> float:
    with rig() as cluster:
        remote, plans = cluster.add_remote("target"), workers * each
        for _ in range(workers):
            cluster.start_worker("--concurrency", 1)
        cluster.await_workers()
        began = time.monotonic()
        for number in range(plans):
            cluster.app.plans.create_plan(
                f"Plan {number}",
                "target",
                command=f"sleep {wait_seconds}; touch {number}",
                checks=["test -s README"],
                automation_profile="full-auto",
            )
        cluster.wait(cluster.is_at_rest)
        seconds = time.monotonic() - began
        if (landed := int(git(remote, "rev-list", "--count", "main")) - 1) != plans:
            raise SystemExit(f"{landed} of {plans} plans landed.")
        return 60 * plans / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--each", type=int, default=3, help="plans for each worker")
    parser.add_argument("--wait", type=float, default=15, help="seconds that an agent waits")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    one, many = (plans_a_minute(count, given.each, given.wait) for count in (1, given.workers))
    figures = {
        "workers": given.workers,
        "plans_a_minute_with_one": round(one, 1),
        "plans_a_minute": round(many, 1),
        "speedup": round(many / one, 2),
    }
    report(figures, as_json=given.json)


if __name__ == "__main__":
    main()
