"""Time the Apply of 10 files in a repository of 500 files and in one of 50,000.

    python benchmarks/apply_scale.py [--rounds 9]

The two are timed in turn, so that both meet the same load. The exit code is 1 if, with no checks to
run again, the large one costs over 1.5 times as much. The last two cases are for information: they
have to look at the whole checkout, or the whole index.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from cleveragents import CleverAgents

SIZES = (500, 50_000)
MOST_RATIO = 1.5
CHANGE = "for n in 0 1 2 3 4 5 6 7 8 9; do echo more >> 0/$n; done"
# The name, the user's config, whether it goes through the command line, and whether it is bound.
CASES = (
    ("no checks, command", "{}", True, True),
    ("no checks, library", "{}", False, True),
    ("recheck: touched", "{checks: ['true'], recheck: touched}", False, True),
    ("recheck: always", "{checks: ['true']}", False, False),
    ("apply_to: commit", "{apply_to: commit}", False, False),
)


def repository(root, size):
    for number in range(size):
        folder = root / str(number // 100)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number % 100)).write_text(f"file {number}\n" * 20)
    script = (
        "git init -q; git config user.name Tester; git config user.email tester@example.invalid;"
        "git config gc.auto 0; git -c core.bigFileThreshold=1 add -A; git commit -qm start"
    )
    subprocess.run(["sh", "-ec", script], cwd=root, check=True)
    return root


def apply_seconds(root, *, as_command):
    with CleverAgents() as app:
        plan = app.plans.create_plan("Edit", root, command=CHANGE, automation_profile="review")
        assert len(app.run(plan.id).files) == 10
        began = time.perf_counter()
        if as_command:
            command = [sys.executable, "-m", "cleveragents", "apply", plan.id]
            subprocess.run(command, cwd=root, check=True, capture_output=True)
        else:
            app.plans.apply_plan(plan.id)
        seconds = time.perf_counter() - began
        app.plans.revert_plan(plan.id)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=9)
    rounds, within = parser.parse_args().rounds, True
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch, "state")
        state.mkdir()
        os.environ.update(CLEVERAGENTS_HOME=str(state), HOME=scratch)
        roots = [repository(Path(scratch, str(size)), size) for size in SIZES]
        print(f"{'median ms':20}", *(f"{size:>8,}" for size in SIZES), "   ratio")
        for name, config, as_command, bound in CASES:
            (state / "config.yaml").write_text(config)
            times = [
                [apply_seconds(root, as_command=as_command) for root in roots]
                for _ in range(rounds)
            ]
            small, large = map(median, zip(*times, strict=True))
            print(
                f"{name:20} {small * 1e3:8.0f} {large * 1e3:8.0f} {large / small:8.2f}", flush=True
            )
            within &= not bound or large <= MOST_RATIO * small
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
