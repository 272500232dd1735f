"""The chance that the person would approve, from their earlier answers and the change itself.

The record gives an approval rate. A fresh run of rejections discounts it. At Apply, the odds then
move with each way in which this change departs from the changes on that record.
"""

from collections.abc import Sequence
from math import exp, lgamma, log, log1p
from typing import NamedTuple

from msgspec import Struct

from cleveragents.domain.change import FileSummary
from cleveragents.domain.formatting import counted
from cleveragents.domain.gate import Confidence, Term
from cleveragents.domain.testfiles import is_test

WINDOW = 100
HALF_LIFE_ANSWERS = 100
# Every record starts with this many imagined answers, half of them approvals.
DOUBT_ANSWERS = 4
# However long the record in other projects is, it counts for fewer answers than this.
BORROWED_ANSWERS = 40

# The chance, before any answer here, that this project is like the others.
ALIKE = 0.9

# In a slump the agent loses this share of its approval rate. The other two are the chances that
# a slump begins, and that it ends, between two answers.
SLUMP_LOSS = 0.7
SLUMP_BEGINS, SLUMP_ENDS = 0.002, 0.15

# A change's size is in added lines of source. Tests and removals are quicker to review.
LIGHT_LINE_SHARE = 0.1
BINARY_FILE_LINES = 50

SMALLEST_EFFECT = 0.005


class Outline(Struct, frozen=True):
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
    test_lines: int = 0
    binary_files: int = 0
    checks_passed: bool | None = None
    steps: int | None = None
    repair_rounds: int = 0
    unplanned_paths: int = 0


class Answer(Struct, frozen=True, omit_defaults=True):
    """What a person said at a gate and, at Apply, about what kind of change."""

    approved: bool
    facts: Facts | None = None


class Weights(NamedTuple):
    """How far one unit of each moves the log of the odds at Apply.

    `record` multiplies the record's own log odds. An approval rate averages over easy and hard
    changes, which leaves it nearer to even than the chance for a usual one. The rest multiply how
    far a measure of the change lies above its usual.
    """

    record: float
    size: float
    spread: float
    checks: float
    steps: float
    repair_rounds: float
    unplanned_paths: float


# benchmarks/fit_confidence.py fits the first five. The last two are judgement: its data has none.
WEIGHTS = Weights(
    record=1.18,
    size=-0.54,
    spread=-0.08,
    checks=0.32,
    steps=-0.3,
    repair_rounds=-0.3,
    unplanned_paths=-0.4,
)


class _Tally(Struct, frozen=True):
    """Approvals and refusals, of which the older count for less than one."""

    yes: float
    no: float

    def __add__(self, more: "_Tally") -> "_Tally":
        return _Tally(self.yes + more.yes, self.no + more.no)

    @property
    def rate(self) -> float:
        return self.yes / (self.yes + self.no)

    @property
    def log_beta(self) -> float:
        return lgamma(self.yes) + lgamma(self.no) - lgamma(self.yes + self.no)


_DOUBT = _Tally(DOUBT_ANSWERS / 2, DOUBT_ANSWERS / 2)


def answer(approved: bool, outline: Outline | None) -> Answer:
    """What to keep of a person's answer."""
    return Answer(approved, _facts(outline) if outline else None)


def estimate(
    here: Sequence[Answer],
    elsewhere: Sequence[Answer],
    outline: Outline | None,
    weights: Weights = WEIGHTS,
) -> Confidence:
    """The chance of approval, with terms whose effects lead to it from an even chance.

    `here` and `elsewhere` are the newest `WINDOW` answers, oldest first, in this project and in
    the others. Only `here` counts towards the answers that a gate needs.
    """
    counts = _recency(here)
    own = _tally(here, counts)
    borrowed = _borrowed(elsewhere, own)
    prior = _DOUBT + _tally(elsewhere, borrowed)
    rate = (prior + own).rate
    chances = [(_DOUBT + own).rate, rate, rate * (1 - _slump(here, counts, prior) * SLUMP_LOSS)]
    if outline:
        chances = [_shifted(0.5, weights.record * log(p / (1 - p))) for p in chances]
    alone, usual, value = chances

    terms = [Term(_record_reason(here, "in this project"), alone - 0.5)]
    if elsewhere:
        terms.append(Term(_record_reason(elsewhere, "in other projects"), usual - alone))
    if usual - value >= SMALLEST_EFFECT:
        terms.append(Term(_slump_reason(here), value - usual))
    if outline:
        facts = _facts(outline)
        departures = _departures(facts, [*here, *elsewhere], counts + borrowed)
        for weight, departure, reason in zip(weights[1:], departures, _reasons(facts), strict=True):
            before, value = value, _shifted(value, weight * departure)
            if abs(value - before) >= SMALLEST_EFFECT:
                side = "above" if departure > 0 else "below"
                terms.append(Term(reason.format(side=side), value - before))
    return Confidence(value, len(here), tuple(terms))


def _recency(record: Sequence[Answer]) -> list[float]:
    """How much each answer counts, oldest first. The newest counts as one."""
    return [0.5 ** (age / HALF_LIFE_ANSWERS) for age in reversed(range(len(record)))]


def _tally(record: Sequence[Answer], counts: Sequence[float]) -> _Tally:
    yes = sum(count for past, count in zip(record, counts, strict=True) if past.approved)
    return _Tally(yes, sum(counts) - yes)


def _borrowed(elsewhere: Sequence[Answer], own: _Tally) -> list[float]:
    """How much each answer from another project counts: less, the more this record disagrees."""
    counts = _recency(elsewhere)
    share = BORROWED_ANSWERS / (BORROWED_ANSWERS + sum(counts))
    counts = [count * share for count in counts]
    prior = _DOUBT + _tally(elsewhere, counts)
    # The log of the chance of this project's answers, with the others' to go on and without.
    if_alike = (prior + own).log_beta - prior.log_beta
    if_unlike = (_DOUBT + own).log_beta - _DOUBT.log_beta
    alike = _shifted(ALIKE, if_alike - if_unlike)
    return [count * alike for count in counts]


def _slump(here: Sequence[Answer], counts: Sequence[float], prior: _Tally) -> float:
    """The chance that the agent now does much worse than its record, by Bayes' rule.

    Two rejections say little about an agent that often gets them, and much about one that never
    did. A shorter memory could not tell the two apart.
    """
    chance, yes, total = 0.0, prior.yes, prior.yes + prior.no
    for past, count in zip(here, counts, strict=True):
        rate = yes / total
        chance = chance * (1 - SLUMP_ENDS) + (1 - chance) * SLUMP_BEGINS
        slumped = rate * (1 - SLUMP_LOSS)
        ratio = slumped / rate if past.approved else (1 - slumped) / (1 - rate)
        chance = chance * ratio / (chance * ratio + 1 - chance)
        yes, total = yes + count * past.approved, total + count
    return chance


def _facts(outline: Outline) -> Facts:
    source: list[FileSummary] = []
    tests: list[FileSummary] = []
    for file in outline.files:
        (tests if is_test(file.path) else source).append(file)
    return Facts(
        files=len(outline.files),
        added=sum(file.added for file in source),
        removed=sum(file.removed for file in source),
        test_lines=sum(file.added + file.removed for file in tests),
        binary_files=sum(file.binary for file in outline.files),
        checks_passed=outline.checks_passed,
        steps=outline.steps,
        repair_rounds=outline.repair_rounds,
        unplanned_paths=outline.unplanned_paths,
    )


def _measures(facts: Facts) -> tuple[float | None, ...]:
    """The change's measures, in the order of their `Weights`. None is unknown."""
    light_lines = facts.removed + facts.test_lines
    return (
        log1p(
            facts.added + light_lines * LIGHT_LINE_SHARE + facts.binary_files * BINARY_FILE_LINES
        ),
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


def _record_reason(record: Sequence[Answer], where: str) -> str:
    if not record:
        return f"no answers {where} yet"
    approvals = sum(past.approved for past in record)
    return f"{approvals} of the last {counted(len(record), 'answer')} {where} approved"


def _slump_reason(here: Sequence[Answer]) -> str:
    newest = here[-10:]
    refusals = sum(not past.approved for past in newest)
    if not refusals:
        return "a run of approvals can end at any time"
    return f"{refusals} of the newest {len(newest)} rejected, revised or reverted"


def _reasons(facts: Facts) -> tuple[str, ...]:
    """Words for each measure, in which `{side}` is to become "above" or "below"."""
    checks = {True: "the checks passed", None: "no checks ran", False: "the checks failed"}
    lines = facts.added + facts.removed + facts.test_lines
    binary = f" and {counted(facts.binary_files, 'binary file')}" if facts.binary_files else ""
    usual = ", {side} this agent's usual"
    return (
        f"{counted(lines, 'line')}{binary} changed{usual}",
        f"{counted(facts.files, 'file')} changed{usual}",
        checks[facts.checks_passed],
        f"{counted(facts.steps or 0, 'step')} taken{usual}",
        f"{counted(facts.repair_rounds, 'repair round')}{usual}",
        f"{counted(facts.unplanned_paths, 'path')} outside the strategy{usual}",
    )
