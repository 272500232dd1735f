"""Fit the confidence weights, and score each project with weights that never saw it.

python benchmarks/fit_confidence.py FILE
"""

import argparse
from collections.abc import Iterable, Sequence
from math import exp, log
from operator import mul
from statistics import fmean

from confidence import ORDERS, Row, read_rows, replay, report, shuffled

from cleveragents.domain.confidence import WEIGHTS, Weights, estimate

FITTED = ("record", "size", "spread", "checks", "steps")
FITTING_ORDERS = 2
SWEEPS = 30
RIDGE = 1.0


def columns(rows: Sequence[Row]) -> list[list[float]]:
    """What each weight multiplies, row by row.

    The log odds are linear in the weights, so the product's estimate under a weight of 1, with
    the others at 0, is that weight's column.
    """
    zero = Weights._make(0.0 for _ in Weights._fields)
    units = [zero._replace(**{name: 1.0}) for name in FITTED]
    chances = [
        [estimate(here, elsewhere, row.evidence, unit).value for unit in units]
        for row, here, elsewhere in replay(rows)
    ]
    return [[log(p / (1 - p)) for p in column] for column in zip(*chances, strict=True)]


def regress(inputs: Sequence[Sequence[float]], labels: Sequence[bool]) -> list[float]:
    """Logistic regression with no intercept, by Newton steps on one weight at a time."""
    weights = [0.0] * len(inputs)
    odds = [0.0] * len(labels)
    for _ in range(SWEEPS):
        for index, column in enumerate(inputs):
            chances = [1 / (1 + exp(-value)) for value in odds]
            errors = [label - p for label, p in zip(labels, chances, strict=True)]
            slope = sum(map(mul, column, errors)) - RIDGE * weights[index]
            curve = sum(x * x * p * (1 - p) for x, p in zip(column, chances, strict=True)) + RIDGE
            weights[index] += slope / curve
            odds = [value + x * slope / curve for value, x in zip(odds, column, strict=True)]
    return weights


def fit(rows: Sequence[Row]) -> Weights:
    fits = []
    for order in shuffled(rows, FITTING_ORDERS):
        best = regress(columns(order), [row.resolved for row in order])
        fits.append(WEIGHTS._replace(**dict(zip(FITTED, best, strict=True))))
    return mean(fits)


def mean(fits: Iterable[Weights]) -> Weights:
    return Weights._make(round(fmean(values), 2) for values in zip(*fits, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", metavar="FILE", type=read_rows)
    rows = parser.parse_args().rows
    projects = sorted({row.project for row in rows})
    if len(projects) < 2:
        parser.error("leaving a project out needs rows from at least two")

    without = {name: fit([row for row in rows if row.project != name]) for name in projects}
    print(f"{'left out':28}", *(f"{name:>7}" for name in FITTED))
    for name, weights in {**without, "mean, for WEIGHTS": mean(without.values())}.items():
        print(f"{name:28}", *(f"{getattr(weights, field):7.2f}" for field in FITTED))

    print("\nEach project scored with the weights fitted without it:")
    report(
        [
            [
                (row, estimate(here, elsewhere, row.evidence, without[row.project]))
                for row, here, elsewhere in replay(order)
            ]
            for order in shuffled(rows, ORDERS)
        ]
    )


if __name__ == "__main__":
    main()
