"""A one-file edit to a real project, built and tested: in a plan, in the checkout, in a worktree.

It works on a clone of FOLDER. The plan runs from the command line under `ci`, in the sandbox, and
lands. A fresh worktree first runs `--install`, with your environment and download caches.
"""

import json
import os
import shlex
import tempfile
from pathlib import Path

from harness import Ratio, Sample, arguments, interleaved, report, require, run, scratch, timed

BASH = ("bash", "-eo", "pipefail", "-c")
GRACE_MS, SLOW_MS = 500, 5000


def main() -> None:
    parser = arguments(__doc__, rounds=5)
    parser.add_argument("folder", type=lambda name: Path(name).resolve(), metavar="FOLDER")
    parser.add_argument("--install", default="true", help="what a new clone needs before the check")
    parser.add_argument("--check", required=True, help="the command that builds and tests")
    parser.add_argument("--file", required=True, help="the source to add a comment to")
    parser.add_argument("--comment", default="//", help="what starts a comment. default: //")
    options, own_environment = parser.parse_args(), dict(os.environ)
    own_environment.pop("VIRTUAL_ENV", None)  # Or a Python install would go into ours.

    def edit() -> str:
        line = f"{options.comment} {os.urandom(4).hex()}"
        return f"echo {shlex.quote(line)} >> {shlex.quote(options.file)}"

    def worktree() -> Sample:
        tree = Path(tempfile.mkdtemp(dir=folder))
        with timed() as sample:
            run("git", "worktree", "add", "--quiet", "--detach", tree, cwd=repo)
            run(*BASH, options.install, cwd=tree, env=own_environment)
            run(*BASH, f"{edit()}\n{options.check}", cwd=tree)
        return sample

    def checkout() -> Sample:
        with timed() as sample:
            run(*BASH, f"{edit()}\n{options.check}", cwd=repo)
        return sample

    def plan() -> Sample:
        words = ("run", "Add a comment", "--command", edit(), "--check", options.check, "-p", "ci")
        with timed() as sample:
            outcome = json.loads(run("cleveragents", *words, "--json", cwd=repo))
        require(outcome["confined"], "the plan had no sandbox")
        require(outcome["landed"]["paths"] == [options.file], "the change did not land")
        run(*BASH, options.check, cwd=repo)  # The next contender finds the checkout built.
        return sample

    with scratch() as folder:
        run("git", "clone", "--quiet", options.folder, repo := folder / "repo")
        run(*BASH, options.install, cwd=repo, env=own_environment)
        run(*BASH, options.check, cwd=repo)
        contenders = {"plan": plan, "checkout": checkout, "fresh worktree": worktree}
        medians = interleaved(contenders, options.rounds)
        ours, warm, cold = (medians[name]["wall ms"] for name in contenders)
        aim = 1 / 8 if cold > SLOW_MS else None
        ratios = [
            Ratio("plan / fresh worktree", "wall ms", ours, cold, aim),
            Ratio("plan / checkout", "wall ms", ours, warm, round(1.25 + GRACE_MS / warm, 2)),
        ]
        report(options, medians, ratios)


if __name__ == "__main__":
    main()
