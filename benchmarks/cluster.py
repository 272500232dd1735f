"""Kill workers while they land plans on one branch, and count what the remote ends up with.

    python benchmarks/cluster.py --plans 40 --workers 3 --kills 3 --json
    python benchmarks/cluster.py --plans 500 --workers 3 --kills 20 --restarts 1

Each victim is running a plan, and every other one is pushing it. Its replacement starts in an
empty home. A restart is a crash of the database, with its recovery.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from rig import Rig, git, report, rig

from cleveragents.sandbox.probe import choose_backend
from cleveragents.services.apply.order import TRAILER
from cleveragents.store.plans import PlanFilter, Standing

# Each run writes a file of a new name, so a plan that ran and landed twice cannot hide.
COMMAND = 'sleep 0.2; mkdir -p done; mktemp "done/$CLEVERAGENTS_TASK.XXXXXXXX"'
CHECK = "test -s README"
WORKER = ("--concurrency", 2, "--dead-after", 6)
STALL_SECONDS = 90


class Chaos:
    """Spreads the kills and restarts over the first three quarters of the work."""

    def __init__(self, cluster: Rig, plans: int, kills: int, restarts: int) -> None:
        self._cluster = cluster
        self._kills_due = [0.75 * plans * n / kills for n in range(kills)]
        self._restarts_due = [0.75 * plans * (n + 0.5) / restarts for n in range(restarts)]
        self.killed_in: Counter[str] = Counter()
        self.restarts = 0

    def strike(self, finished: int) -> None:
        if self._restarts_due and finished >= self._restarts_due[0]:
            self._cluster.server.crash()
            time.sleep(2)
            self._cluster.server.start()
            self.restarts += 1
            del self._restarts_due[0]
        if self._kills_due and finished >= self._kills_due[0] and self._kill_one():
            del self._kills_due[0]

    def _kill_one(self) -> bool:
        cluster = self._cluster
        by_machine = {
            (home / "machine-id").read_text().strip(): worker
            for worker, home in cluster.workers.items()
            if (home / "machine-id").exists()
        }
        running = cluster.app.installation.store.plans.matching(
            PlanFilter(standings=(Standing.RUNNING,))
        )
        for plan in (plan for plan in running if plan.phase != "strategize"):
            worker = by_machine.get(plan.state.owner.partition(":")[0])
            if worker and (self.killed_in.total() % 2 == 0 or plan.state.intent):
                cluster.kill(worker)
                cluster.start_worker(*WORKER)
                self.killed_in["push" if plan.state.intent else plan.phase.value] += 1
                return True
        return False


def run(plans: int, workers: int, kills: int, restarts: int) -> dict[str, object]:
    began = time.monotonic()
    with rig() as cluster:
        remote, app = cluster.add_remote("target"), cluster.app
        options = {"command": COMMAND, "checks": [CHECK], "automation_profile": "full-auto"}
        ids = [app.plans.create_plan(f"p{n}", "target", **options).id for n in range(plans)]
        for _ in range(workers):
            cluster.start_worker(*WORKER)
        chaos = Chaos(cluster, plans, kills, restarts)
        by_hand = _see_through(cluster, chaos)
        ended = [app.ledger.get(plan_id) for plan_id in ids]
        commits, files = _history(remote)
        landings = [max(commits[plan.id], files[plan.request.task]) for plan in ended]
        return {
            "plans": plans,
            "workers": workers,
            "applied": sum(count > 0 for count in landings),
            "kills": chaos.killed_in.total(),
            "lost": landings.count(0),
            "doubled": sum(count > 1 for count in landings),
            "misreported": sum(
                (plan.processing_state == "applied") != (count > 0)
                for plan, count in zip(ended, landings, strict=True)
            ),
            "restarts": chaos.restarts,
            "killed_in": dict(chaos.killed_in),
            "started_again": sum(plan.work.restarts for plan in ended),
            "retried_by_hand": by_hand,
            "errors": sorted({plan.error for plan in ended if plan.error}),
            "seconds": round(time.monotonic() - began, 1),
        }


def _see_through(cluster: Rig, chaos: Chaos) -> int:
    """Run until nothing moves, and return how many plans needed a person.

    With no sandbox a command could have reached the network, so only a person may repeat it.
    """
    app, by_hand, unconfined = cluster.app, 0, choose_backend(Path(tempfile.gettempdir())).problem
    finished, moved_at = 0, time.monotonic()
    while time.monotonic() - moved_at < STALL_SECONDS:
        at_rest = cluster.is_at_rest()
        stopped = (
            app.installation.store.plans.matching(PlanFilter(standings=(Standing.STOPPED,)))
            if unconfined
            else []
        )
        for plan in (killed := [plan for plan in stopped if "was killed" in plan.error]):
            app.plans.retry_plan(plan.id)
            by_hand += 1
        if at_rest and not killed:
            break
        if (now := app.installation.store.plans.count(Standing.FINISHED)) != finished:
            finished, moved_at = now, time.monotonic()
        chaos.strike(finished)
        cluster.require_workers_alive()
        time.sleep(0.02)
    return by_hand


def _history(remote: Path) -> tuple[Counter[str], Counter[str]]:
    """How many commits name each plan, and how many files each task has added."""
    trailers = git(remote, "log", f"--format=%(trailers:key={TRAILER},valueonly)", "main")
    added = git(remote, "log", "--format=", "--name-only", "--diff-filter=A", "main", "--", "done")
    return Counter(trailers.split()), Counter(Path(path).stem for path in added.split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in (("plans", 40), ("workers", 3), ("kills", 3), ("restarts", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    figures = run(given.plans, given.workers, given.kills, given.restarts)
    report(figures, as_json=given.json)
    sys.exit(any(figures[fault] for fault in ("lost", "doubled", "misreported")))


if __name__ == "__main__":
    main()
