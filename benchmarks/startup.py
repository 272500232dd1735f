"""`--help`, and `list` with 10,000 plans, against the bare interpreter.

The oldest 100 plans wait and the rest have ended, so that `list` has far to look.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import scenes
from harness import (
    Contender,
    Ratio,
    Sample,
    arguments,
    interleaved,
    report,
    require,
    run,
    scratch,
    timed,
)

from cleveragents import CleverAgents

PLANS, WAITING = 10_000, 100
TARGETS = {
    "--help": 6,
    "list": 16,
    "list --all": 16,
    "list --all --limit 10000": None,
    "list --all --json": None,
}


def contender(repo: Path, is_right: Callable[[str], bool], *argv: str) -> Contender:
    def once() -> Sample:
        with timed() as sample:
            printed = run(*argv, cwd=repo)
        require(is_right(printed), f"{argv} printed:\n{printed[:2000]}")
        return sample

    return once


def main() -> None:
    options = arguments(__doc__, rounds=21).parse_args()
    expected: dict[str, Callable[[str], bool]] = {
        "--help": lambda printed: "Start a plan" in printed,
        "list": lambda printed: printed.count(scenes.TASK) == 50,
        "list --all": lambda printed: printed.count(scenes.TASK) == 50,
        "list --all --limit 10000": lambda printed: printed.count(scenes.TASK) == PLANS,
        "list --all --json": lambda printed: len(json.loads(printed)) == PLANS,
    }
    with scratch() as folder:
        repo = scenes.repository(folder / "repo", files=100)
        with CleverAgents() as app:
            scenes.fill(app, repo, PLANS, WAITING)
        contenders = {"python -c pass": contender(repo, "".__eq__, sys.executable, "-c", "pass")}
        for words, is_right in expected.items():
            contenders[words] = contender(repo, is_right, "cleveragents", *words.split())
        medians = interleaved(contenders, options.rounds)
    bare = medians["python -c pass"]["wall ms"]
    ratios = [
        Ratio(f"{words} / interpreter", "wall ms", medians[words]["wall ms"], bare, target)
        for words, target in TARGETS.items()
    ]
    report(options, medians, ratios)


if __name__ == "__main__":
    main()
