"""A whole command plan that changes 10 of 50,000 files, against `git worktree add` alone.

The plan runs from the command line, in the sandbox, and lands. A first plan has an empty state
folder and so makes a workspace; a later one finds the workspace that the last plan left.
"""

import json
import os
import tempfile
from functools import partial
from pathlib import Path

import scenes
from harness import (
    Ratio,
    Sample,
    arguments,
    count,
    interleaved,
    report,
    require,
    run,
    scratch,
    timed,
)

CHANGED = 10
TARGETS = {"later plan": 0.2, "first plan": 1.5}


def worktree(repo: Path, files: int) -> Sample:
    tree = Path(tempfile.mkdtemp(dir=repo.parent))
    os.sync()  # Nobody pays for what the last contender left unwritten.
    with timed() as sample:
        run("git", "worktree", "add", "--quiet", "--detach", tree, cwd=repo)
    require(len(list(tree.glob("*/*.py"))) == files, "the worktree lacks files")
    return sample


def plan(repo: Path, files: int, state: Path | None = None) -> Sample:
    paths = [scenes.source_path(number * files // CHANGED) for number in range(CHANGED)]
    line = f"# {os.urandom(4).hex()}"
    command = f"for path in {' '.join(paths)}; do echo '{line}' >> $path; done"
    env = os.environ | {"CLEVERAGENTS_HOME": str(state or tempfile.mkdtemp(dir=repo.parent))}
    words = ("run", "Add a comment", "--command", command, "--automation-profile", "ci", "--json")
    os.sync()
    with timed() as sample:
        printed = run("cleveragents", *words, cwd=repo, env=env)
    outcome = json.loads(printed)
    require(outcome["confined"], "the plan had no sandbox")
    require(outcome["files"] == sorted(paths), f"the plan changed {outcome['files']}")
    require(all(line in (repo / path).read_text() for path in paths), "the change did not land")
    return sample


def main() -> None:
    parser = arguments(__doc__, rounds=3)
    parser.add_argument("--files", type=count, default=50_000, help="default: 50000")
    options = parser.parse_args()
    with scratch() as folder:
        scene = scenes.repository(folder / "repo", options.files), options.files
        later = partial(plan, *scene, folder / "state")
        later()
        contenders = {
            "git worktree add": partial(worktree, *scene),
            "first plan": partial(plan, *scene),
            "later plan": later,
        }
        medians = interleaved(contenders, options.rounds, warm_ups=0)
        theirs = medians["git worktree add"]["wall ms"]
        ratios = [
            Ratio(f"{name} / git worktree add", "wall ms", medians[name]["wall ms"], theirs, target)
            for name, target in TARGETS.items()
        ]
        report(options, medians, ratios)  # Deleting all those files takes a while.


if __name__ == "__main__":
    main()
