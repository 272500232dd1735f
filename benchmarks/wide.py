"""Every command, service method and endpoint, at usual size and at ten times that along each axis.

An operation is flagged if it grows faster than its job: more than twice along an axis that its job
does not have, or well over tenfold along one that it has. All of it runs in this process, so that
start-up hides nothing. The figures are CPU time for one call, with git's but not the sandbox's.
"""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

from harness import Sample, arguments, figure, interleaved, machine, scratch, table
from wide_scene import Scene, Size, operations
from wide_tour import tour

from tests.model_server import ModelServer

FLAT, LINEAR = 2, 15
NOISE_MS = 5

CHANGE = ("changed_files", "file_kb")
WORK = ("files", *CHANGE, "steps", "output_kb")
# The axes along which an operation's job grows. Any that is not named here has the same job always.
JOBS = {
    r"^(run|use|execute|approve|deny|revise|retry|resume)\b|\.(run|complete_execute)$": WORK,
    r"apply|revert|\.resume_plan|\.workspace": ("files", *CHANGE),
    r"diff|ChangeService|\.approve_plan|/changes/": CHANGE,
    r"^show|^GET .*/\{plan_id\}$": ("changed_files",),
    r"^log|^explain|events": ("events", "steps"),
    r"stats|simulate|^list --all --json": ("plans", "steps", "changed_files"),
    r"^gc|\.collect$": ("plans", "events", *WORK),
}


class Growth(NamedTuple):
    operation: str
    axis: str
    usual_ms: float
    tenfold_ms: float
    at_most: int

    @property
    def flagged(self) -> bool:
        return self.tenfold_ms > self.usual_ms * self.at_most + NOISE_MS


def growths(medians: dict[str, Sample]) -> Iterator[Growth]:
    for operation, usual in sorted(medians["usual"].items()):
        job = [axis for name, axes in JOBS.items() if re.search(name, operation) for axis in axes]
        for axis in (axis for axis in Size._fields if axis in medians):
            at_most = LINEAR if axis in job else FLAT
            yield Growth(operation, axis, usual, medians[axis][operation], at_most)


def measure(axes: list[str], rounds: int) -> dict[str, Sample]:
    usual = Size()
    sizes = {axis: usual._replace(**{axis: 10 * getattr(usual, axis)}) for axis in axes}
    with scratch() as folder, ExitStack() as held:
        model = held.enter_context(ModelServer())
        scenes = {
            name: held.enter_context(Scene(folder / name, size, model))
            for name, size in {"usual": usual, **sizes}.items()
        }
        scenes["usual"].timing(tour)  # Imports, and whatever else happens only once.
        tours = {name: lambda scene=scene: scene.timing(tour) for name, scene in scenes.items()}
        return interleaved(tours, rounds, warm_ups=0)


def cells(growth: Growth) -> list[str]:
    usual, tenfold = growth.usual_ms, growth.tenfold_ms
    ratio = [f"{tenfold / usual:.1f}x", f"{growth.at_most}x", "FLAGGED" * growth.flagged]
    return [growth.operation, growth.axis, figure(usual), figure(tenfold), *ratio]


def main() -> None:
    parser = arguments(__doc__, rounds=3)
    parser.add_argument("--axis", action="append", choices=Size._fields, help="default: each")
    parser.add_argument("--all", action="store_true", help="print every row, flagged or not")
    options = parser.parse_args()
    medians = measure(options.axis or list(Size._fields), options.rounds)
    found = list(growths(medians))
    untimed = sorted(operations() - {re.split(r" --| \(", name)[0] for name in medians["usual"]})
    if options.json:
        rows = [growth._asdict() | {"flagged": growth.flagged} for growth in found]
        setting = {"machine": machine(), "rounds": options.rounds, "usual": Size()._asdict()}
        print(json.dumps(setting | {"growth": rows, "untimed": untimed}, indent=2))
        return
    print(f"Medians of {options.rounds} rounds. {machine()}.\nUsual: {Size()}.\n")
    headings = ["", "axis", "usual ms", "tenfold ms", "ratio", "at most", ""]
    print(table([headings, *(cells(each) for each in found if each.flagged or options.all)]))
    flagged = {growth.operation for growth in found if growth.flagged}
    print(f"\n{len(flagged)} of {len(medians['usual'])} operations grow faster than their job.")
    print(f"Not timed: {', '.join(untimed) or 'nothing'}.")


if __name__ == "__main__":
    main()
