"""Kill Apply and Revert at random moments, and count the states that the checkout is left in.

    python benchmarks/crashes.py [--kills 500] [--seed 0]

Each kill is a SIGKILL to the command's process group. Its clock starts when the first draft appears
in the checkout, and runs for a random part of the time that an unharmed write takes. Half the
plans land as files and half as commits. The exit code is 1 if recovery leaves any checkout neither
whole nor untouched, or at odds with its plan.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from cleveragents import CleverAgents

SETUP = """
git init -q; git config user.name Tester; git config user.email tester@example.invalid
mkdir edited gone folder
for n in $(seq 30); do seq 20 > edited/$n; seq $n > gone/$n; done
seq 20 | tee a file folder/f staged > run; ln -s a link
git add -A; git commit -qm start
echo mine >> staged; git add staged; echo mine >> edited/1; echo mine > untracked
"""
CHANGE = """
sed -i s/^2$/agent/ a edited/*; rm -r gone folder file; chmod +x run; ln -sf run link
mkdir -p file/deep new; echo 1 | tee folder > file/deep/f
for n in $(seq 30); do seq 1$n > new/$n; done
"""
GIT_STATE = "git rev-parse HEAD^{tree}; git ls-files -s; find .git -name '*.lock'"
DONE = {"apply": "applied", "revert": "reverted"}


def shell(script):
    return subprocess.run(["sh", "-ec", script], check=True, capture_output=True).stdout


def files():
    """Every folder, link and file of the checkout, with its mode and bytes."""
    found = {}
    for folder, folders, names in os.walk("."):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in (*folders, *names)):
            read = os.readlink if path.is_symlink() else Path.read_bytes if path.is_file() else str
            found[path] = (path.lstat().st_mode, read(path))
    return found


def state():
    return files(), shell(GIT_STATE)


def propose(app):
    plan = app.plans.create_plan("Rework", command=CHANGE, automation_profile="review")
    return app.run(plan.id).id


def run(app, verb, plan, to, kill_after_seconds=None):
    """Run the command, and return the seconds from its journal entry to the end of its write."""
    options = ["--to", to] if verb == "apply" else []
    process = subprocess.Popen(
        [sys.executable, "-m", "cleveragents", verb, plan, *options],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    while not app.ledger.get(plan).state.intent and process.poll() is None:
        time.sleep(0.0005)
    began = time.monotonic()
    if kill_after_seconds is None:
        while app.ledger.get(plan).state.intent:
            time.sleep(0.001)
    elif process.returncode is None:
        time.sleep(kill_after_seconds)
        os.killpg(process.pid, signal.SIGKILL)
    seconds = time.monotonic() - began
    process.wait()
    return seconds


def crash(app, to, kills, chance, counts):
    """Go back and forth between the two states until `kills` have fallen inside a write."""
    plan, seconds, ends = propose(app), {}, {}
    for verb in DONE:
        before = state()
        seconds[verb] = run(app, verb, plan, to)
        ends[verb] = (before, state())
    assert ends["apply"] == ends["revert"][::-1]
    assert ends["apply"][0] != ends["apply"][1]

    plan, verb = propose(app), "apply"
    while kills:
        run(app, verb, plan, to, chance.uniform(0, seconds[verb]))
        tally, inside = counts[f"{verb} --to {to}"], app.ledger.get(plan).state.intent is not None
        torn = files() not in (side[0] for side in ends[verb])
        done = app.plans.get_plan(plan).processing_state == DONE[verb]  # This recovers it.
        if state() != ends[verb][done]:
            tally["broken"] += 1
            return
        tally.update(["kills", "whole" if done else "untouched"] if inside else ["too late"])
        tally["torn"] += torn
        kills -= inside
        if not done and chance.random() < 0.3:  # Few kills end whole, so move on unharmed.
            if verb == "apply":
                app.plans.apply_plan(plan, to=to)
            else:
                app.plans.revert_plan(plan)
            done = True
        if done:
            plan, verb = (plan, "revert") if verb == "apply" else (propose(app), "apply")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    counts = {f"{verb} --to {to}": Counter() for to in ("files", "commit") for verb in DONE}
    for to, kills in (("files", (arguments.kills + 1) // 2), ("commit", arguments.kills // 2)):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ.update(CLEVERAGENTS_HOME=f"{scratch}/state", HOME=scratch, TMPDIR=scratch)
            os.mkdir(f"{scratch}/repo")
            os.chdir(f"{scratch}/repo")
            shell(SETUP)
            with CleverAgents(on_notice=lambda notice: None) as app:
                crash(app, to, kills, chance, counts)
            os.chdir("/")
        del os.environ["TMPDIR"]

    total = sum(counts.values(), Counter())
    columns = ("kills", "torn", "whole", "untouched", "broken", "too late")
    print(f"{'':20}", *(f"{column:>10}" for column in columns))
    for name, tally in (*counts.items(), ("all", total)):
        print(f"{name:20}", *(f"{tally[column]:10}" for column in columns))
    print("torn: half written before recovery. too late: after the write, and not among the kills.")
    return 1 if total["broken"] else 0


if __name__ == "__main__":
    sys.exit(main())
