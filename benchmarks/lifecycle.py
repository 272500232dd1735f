"""A gated lifecycle with empty phases, synced to disk, against workflow libraries.

Each contender is written in lifecycle_contenders.py, and runs in a process of its own. Imports and
set-up do not count.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import installs
from harness import Ratio, Sample, arguments, interleaved, report, run, scratch

PROGRAM = Path(__file__).with_name("lifecycle_contenders.py")
TARGETS = {"langgraph": 0.25, "langgraph_on_exit": None, "dbos": None, "sqlite": None}


def once(interpreter: Path | str, name: str, folder: Path) -> Sample:
    printed = run(interpreter, PROGRAM, name, cwd=Path(tempfile.mkdtemp(dir=folder)))
    return json.loads(printed.splitlines()[-1])


def main() -> None:
    parser = arguments(__doc__, rounds=5)
    installs.add_option(parser)
    options = parser.parse_args()
    interpreters = {"cleveragents": sys.executable}
    interpreters |= dict.fromkeys(TARGETS, installs.python(options.peers, "langgraph"))
    with scratch() as folder:
        contenders = {name: partial(once, its, name, folder) for name, its in interpreters.items()}
        medians = interleaved(contenders, options.rounds, warm_ups=0)
    ours = medians["cleveragents"]
    ratios = [
        Ratio(f"cleveragents / {name}", unit, ours[unit], medians[name][unit], at_most)
        for name, target in TARGETS.items()
        for unit, at_most in (("CPU ms", target), ("wall ms", None))
    ]
    report(options, medians, ratios)


if __name__ == "__main__":
    main()
