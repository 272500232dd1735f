"""Score the product's confidence on recorded changes, predicting each before learning from it.

python benchmarks/confidence.py FILE [--predictions]

FILE holds one JSON object a line, with the fields of `Row`.
"""

import argparse
import random
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean

import msgspec

from cleveragents.domain.change import FileSummary
from cleveragents.domain.confidence import WINDOW, Answer, Outline, answer, estimate
from cleveragents.domain.gate import Confidence, decide
from cleveragents.domain.profile import Gate
from cleveragents.domain.testfiles import is_test

THRESHOLD = 0.7
BINS = 10
ORDERS = 10


class Row(msgspec.Struct, frozen=True):
    """One change. `agent` and `project` only say whose record it joins."""

    agent: str
    project: str
    files: tuple[FileSummary, ...]
    resolved: bool
    checks_passed: bool | None = None
    steps: int | None = None

    @property
    def outline(self) -> Outline:
        return Outline(self.files, self.checks_passed, steps=self.steps)


Scored = Sequence[tuple[Row, Confidence]]


def read_rows(name: str) -> list[Row]:
    try:
        rows = msgspec.json.Decoder(Row).decode_lines(Path(name).read_bytes())
    except (OSError, msgspec.DecodeError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {name}: {error}") from error
    if not rows:
        raise argparse.ArgumentTypeError(f"{name} has no rows")
    return rows


def shuffled(rows: Sequence[Row], orders: int) -> list[list[Row]]:
    return [random.Random(seed).sample(rows, len(rows)) for seed in range(orders)]


def replay(rows: Sequence[Row]) -> Iterator[tuple[Row, list[Answer], list[Answer]]]:
    """Each row with the two windows of earlier answers that its gate would see."""
    records: dict[str, list[tuple[str, Answer]]] = defaultdict(list)
    for row in rows:
        record = records[row.agent]
        here = (past for project, past in reversed(record) if project == row.project)
        elsewhere = (past for project, past in reversed(record) if project != row.project)
        yield row, list(islice(here, WINDOW))[::-1], list(islice(elsewhere, WINDOW))[::-1]
        record.append((row.project, answer(row.resolved, row.outline)))


def predict(rows: Sequence[Row]) -> Scored:
    return [(row, estimate(here, others, row.outline)) for row, here, others in replay(rows)]


def calibration_error(scored: Scored) -> float:
    """The mean gap between predicted and actual approval, over bins of equal width."""
    gaps: dict[int, float] = defaultdict(float)
    for row, confidence in scored:
        gaps[min(int(confidence.value * BINS), BINS - 1)] += confidence.value - row.resolved
    return sum(map(abs, gaps.values())) / len(scored)


def auroc(scored: Scored) -> float | None:
    """The chance that a good change outscores a bad one, if there are both."""
    good = [confidence.value for row, confidence in scored if row.resolved]
    bad = sorted(confidence.value for row, confidence in scored if not row.resolved)
    if not good or not bad:
        return None
    return fmean(bisect_left(bad, value) + bisect_right(bad, value) for value in good) / (
        2 * len(bad)
    )


def ranked_by_size(scored: Scored) -> Scored:
    """The same rows under a yardstick that learns nothing: the smaller change is the better."""
    ranked = []
    for row, _ in scored:
        lines = sum(file.added + file.removed for file in row.files if not is_test(file.path))
        ranked.append((row, Confidence(1 / (1 + lines), answers=0)))
    return ranked


def figures(scored: Scored) -> dict[str, float | None]:
    agents = defaultdict(list)
    for row, confidence in scored:
        agents[row.agent].append((row, confidence))
    within = {agent: area for agent, own in agents.items() if (area := auroc(own)) is not None}
    sizes = [len(agents[agent]) for agent in within]
    by_size = [auroc(ranked_by_size(agents[agent])) or 0.0 for agent in within]
    reached = [row.resolved for row, confidence in scored if confidence.value >= THRESHOLD]
    passed = [row.resolved for row, c in scored if decide(Gate.SELECT_TOOL, THRESHOLD, c).passes]
    return {
        "calibration error": calibration_error(scored),
        "AUROC, pooled": auroc(scored),
        "AUROC within one agent": fmean(within.values(), sizes) if within else None,
        "  with each agent counted once": fmean(within.values()) if within else None,
        **{f"  {agent}": within[agent] for agent in sorted(within)},
        "  by changed source lines alone": fmean(by_size, sizes) if within else None,
        f"share that reaches {THRESHOLD}": len(reached) / len(scored),
        "  of those, good": fmean(reached) if reached else None,
        "share that also has enough answers": len(passed) / len(scored),
        "  of these, good": fmean(passed) if passed else None,
        "good overall": fmean(row.resolved for row, _ in scored),
    }


def report(runs: Sequence[Scored]) -> None:
    """Print each figure's mean and range over the runs."""
    every = [figures(scored) for scored in runs]
    print(f"{len(runs[0]):,} rows; mean (least to most) of {len(runs)} orders")
    for name in every[0]:
        if values := [value for run in every if (value := run[name]) is not None]:
            print(f"{name:36} {fmean(values):.3f} ({min(values):.3f} to {max(values):.3f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", metavar="FILE", type=read_rows)
    parser.add_argument(
        "--predictions", action="store_true", help="print one probability a line, in file order"
    )
    options = parser.parse_args()
    if options.predictions:
        print(*(f"{confidence.value:.6f}" for _, confidence in predict(options.rows)), sep="\n")
    else:
        report([predict(order) for order in shuffled(options.rows, ORDERS)])


if __name__ == "__main__":
    main()
