"""The chance that the person would approve, from their earlier answers and the change itself.

The record gives an approval rate. A fresh run of rejections discounts it. At Apply, the odds then
move with each way in which this change departs from the changes on that record.
"""

from collections.abc import Sequence
from math import exp, log, log1p
from typing import NamedTuple

from msgspec import Struct

from cleveragents.domain.change import FileSummary
from cleveragents.domain.gate import Confidence, Term
from cleveragents.domain.testfiles import is_test

WINDOW = 100
HALF_LIFE_ANSWERS = 100
# Every record starts with this many imagined answers, half of them approvals.
DOUBT_ANSWERS = 4
# However long the record in other projects is, it counts for fewer answers than this.
BORROWED_ANSWERS = 40

# In a slump the agent keeps only a share of its approval rate. The rest are chances: that it is
# in one when a record starts, and that one begins or ends between two answers.
SLUMP_SHARE = 0.3
SLUMP_AT_FIRST, SLUMP_BEGINS, SLUMP_ENDS = 0.05, 0.003, 0.1

# Deleting code is quicker to review than writing it.
REMOVED_LINE_SHARE = 0.1
SMALLEST_EFFECT = 0.005


class Evidence(Struct, frozen=True):
    """What is known about a change at the Apply gate. `checks_passed` is None with no checks."""

    files: tuple[FileSummary, ...]
    checks_passed: bool | None
    repair_rounds: int = 0
    steps: int | None = None
    unplanned_paths: int = 0


class Facts(Struct, frozen=True, omit_defaults=True):
    """A change as a few counts. `added` and `removed` are lines outside tests."""

    files: int = 0
    added: int = 0
    removed: int = 0
    checks_passed: bool | None = None
    steps: int | None = None
    repair_rounds: int = 0
    unplanned_paths: int = 0


class Answer(Struct, frozen=True, omit_defaults=True):
    """What a person said at a gate and, at Apply, about what kind of change."""

    approved: bool
    facts: Facts | None = None


class Weights(NamedTuple):
    """How far one unit of each measure above its usual moves the log of the odds."""

    size: float
    spread: float
    checks: float
    steps: float
    repair_rounds: float
    unplanned_paths: float


# benchmarks/fit_confidence.py fits the first four. The last two are judgement: its data has none.
WEIGHTS = Weights(
    size=-0.5, spread=-0.2, checks=0.35, steps=-0.3, repair_rounds=-0.3, unplanned_paths=-0.4
)


def answer(approved: bool, evidence: Evidence | None) -> Answer:
    """What to keep of a person's answer."""
    return Answer(approved, _facts(evidence) if evidence else None)


def estimate(
    here: Sequence[Answer],
    elsewhere: Sequence[Answer],
    evidence: Evidence | None,
    weights: Weights = WEIGHTS,
) -> Confidence:
    """The chance of approval, with terms whose effects lead to it from an even chance.

    `here` and `elsewhere` are the newest `WINDOW` answers, oldest first, in this project and in
    the others. Only `here` counts towards the answers that a gate needs.
    """
    own, borrowed = _recency(len(here)), _borrowed(len(elsewhere))
    record, counts = [*here, *elsewhere], own + borrowed
    rate = _rate(record, counts)
    value = rate * (1 - _slump(here, rate) * (1 - SLUMP_SHARE))

    rate_here = _rate(here, own)
    terms = [Term(_tally(here, "in this project"), rate_here - 0.5)]
    if elsewhere:
        terms.append(Term(_tally(elsewhere, "in other projects"), rate - rate_here))
    if rate - value >= SMALLEST_EFFECT:
        terms.append(Term(_slump_reason(here), value - rate))
    if evidence:
        facts = _facts(evidence)
        departures = _departures(facts, record, counts)
        for weight, departure, reason in zip(weights, departures, _reasons(facts), strict=True):
            before, value = value, _shifted(value, weight * departure)
            if abs(value - before) >= SMALLEST_EFFECT:
                side = "above" if departure > 0 else "below"
                terms.append(Term(reason.format(side=side), value - before))
    return Confidence(value, len(here), tuple(terms))


def _recency(answers: int) -> list[float]:
    """How much each answer counts, oldest first. The newest counts as one."""
    return [0.5 ** (age / HALF_LIFE_ANSWERS) for age in reversed(range(answers))]


def _borrowed(answers: int) -> list[float]:
    counts = _recency(answers)
    share = BORROWED_ANSWERS / (BORROWED_ANSWERS + sum(counts))
    return [count * share for count in counts]


def _rate(record: Sequence[Answer], counts: Sequence[float]) -> float:
    approvals = sum(count for past, count in zip(record, counts, strict=True) if past.approved)
    return (approvals + DOUBT_ANSWERS / 2) / (sum(counts) + DOUBT_ANSWERS)


def _slump(here: Sequence[Answer], rate: float) -> float:
    """The chance that the agent is now doing much worse than `rate`, by Bayes' rule.

    Two rejections say little about an agent that often gets them, and much about one that never
    did. A shorter memory could not tell the two apart.
    """
    chance = SLUMP_AT_FIRST if here else 0.0
    for past in here:
        chance = chance * (1 - SLUMP_ENDS) + (1 - chance) * SLUMP_BEGINS
        ratio = SLUMP_SHARE if past.approved else (1 - rate * SLUMP_SHARE) / (1 - rate)
        chance = chance * ratio / (chance * ratio + 1 - chance)
    return chance


def _facts(evidence: Evidence) -> Facts:
    source = [file for file in evidence.files if not is_test(file.path)]
    return Facts(
        files=len(evidence.files),
        added=sum(file.added for file in source),
        removed=sum(file.removed for file in source),
        checks_passed=evidence.checks_passed,
        steps=evidence.steps,
        repair_rounds=evidence.repair_rounds,
        unplanned_paths=evidence.unplanned_paths,
    )


def _measures(facts: Facts) -> tuple[float | None, ...]:
    """One number for each of the `Weights`, or None where it is unknown."""
    return (
        log1p(facts.added + facts.removed * REMOVED_LINE_SHARE),
        log1p(facts.files),
        {True: 1, None: 0, False: -1}[facts.checks_passed],
        log(facts.steps) if facts.steps else None,
        log1p(facts.repair_rounds),
        log1p(facts.unplanned_paths),
    )


def _departures(facts: Facts, record: Sequence[Answer], counts: Sequence[float]) -> list[float]:
    """How far each measure lies above its mean on the record, or 0 where either is unknown."""
    usual = [
        (_measures(past.facts), count)
        for past, count in zip(record, counts, strict=True)
        if past.facts
    ]
    departures = []
    for index, measure in enumerate(_measures(facts)):
        total = known = 0.0
        for measures, count in usual:
            if (past := measures[index]) is not None:
                total += past * count
                known += count
        departures.append(measure - total / known if measure is not None and known else 0.0)
    return departures


def _shifted(chance: float, log_odds: float) -> float:
    return chance / (chance + (1 - chance) * exp(-log_odds))


def _tally(record: Sequence[Answer], where: str) -> str:
    if not record:
        return f"no answers {where} yet"
    approvals = sum(past.approved for past in record)
    return f"{approvals} of the last {_counted(len(record), 'answer')} {where} approved"


def _slump_reason(here: Sequence[Answer]) -> str:
    newest = here[-10:]
    if refusals := sum(not past.approved for past in newest):
        return f"{refusals} of the newest {len(newest)} rejected, revised or reverted"
    return "the record in this project is still short"


def _reasons(facts: Facts) -> tuple[str, ...]:
    """Words for each of the `Weights`, in which `{side}` is to become "above" or "below"."""
    checks = {True: "the checks passed", None: "no checks ran", False: "the checks failed"}
    usual = ", {side} this agent's usual"
    return (
        f"{_counted(facts.added, 'line')} added and {facts.removed:,} removed outside tests{usual}",
        f"{_counted(facts.files, 'file')} changed{usual}",
        checks[facts.checks_passed],
        f"{_counted(facts.steps or 0, 'step')} taken{usual}",
        f"{_counted(facts.repair_rounds, 'repair round')}{usual}",
        f"{_counted(facts.unplanned_paths, 'path')} outside the strategy{usual}",
    )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
