import json
import random
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from cleveragents.domain.change import FileSummary
from cleveragents.domain.confidence import WINDOW, Answer, Outline, answer, estimate

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "confidence.py"


def files(count=1, path="src/a.py", **counts):
    return tuple(FileSummary(f"{n}/{path}", "modified", **counts) for n in range(count))


USUAL = Outline(files(added=10), checks_passed=True, steps=20)
YES, NO = answer(True, USUAL), answer(False, USUAL)
at_any_gate = pytest.mark.parametrize("outline", [None, USUAL], ids=["other", "apply"])


def chance(here, outline=USUAL, elsewhere=()):
    return estimate(here[-WINDOW:], elsewhere, outline).value


@at_any_gate
def test_approvals_earn_trust(outline):
    assert chance([], outline) == 0.5
    assert chance([YES] * 2, outline) < chance([YES] * 3, outline)
    assert 0.7 <= chance([YES] * 3, outline) < 0.8
    assert 0.95 <= chance([YES] * 60, outline) < 1


@at_any_gate
@pytest.mark.parametrize("approvals", [3, 10, 20, 50, 500])
@pytest.mark.parametrize("elsewhere", [[], [YES] * WINDOW], ids=["alone", "trusted elsewhere"])
def test_three_fresh_rejections_close_the_gate_after_any_run(outline, approvals, elsewhere):
    assert chance([YES] * approvals + [NO] * 3, outline, elsewhere) < 0.7


def test_one_rejection_does_not_undo_a_long_record():
    assert chance([YES] * 99 + [NO]) > 0.85


def test_lost_trust_can_be_earned_again():
    lost = [YES] * 80 + [NO] * 4
    assert chance([*lost, YES]) < 0.7 < chance(lost + [YES] * 4)


def test_recent_answers_weigh_more():
    assert chance([NO] * 20 + [YES] * 60) > chance([YES] * 40 + [NO] * 20 + [YES] * 20)


def test_other_projects_give_a_start_but_no_answers():
    confidence = estimate([], [YES] * WINDOW, None)
    assert confidence.value > 0.9
    assert confidence.answers == 0


def test_this_projects_record_overrules_the_others():
    assert chance([YES] * 8, elsewhere=[NO] * WINDOW) > 0.7
    assert chance([NO] * 3, elsewhere=[YES] * WINDOW) < 0.4


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.8, 0.95])
def test_confidence_settles_at_the_persons_approval_rate(rate):
    person = random.Random(0)
    record = [answer(person.random() < rate, None) for _ in range(1000)]
    values = [chance(record[:end], None) for end in range(WINDOW, 1000, 5)]
    assert sum(values) / len(values) == pytest.approx(rate, abs=0.05)


@pytest.mark.parametrize(
    ("worse", "words"),
    [
        ({"files": files(added=900)}, "900 lines changed, above this agent's usual"),
        ({"files": files(removed=5000)}, "5,000 lines changed, above"),
        ({"files": files(path="test_a.py", added=5000)}, "5,000 lines changed, above"),
        ({"files": files(binary=True)}, "1 binary file changed, above"),
        ({"files": files(10, added=1)}, "10 files changed, above"),
        ({"checks_passed": None}, "no checks ran"),
        ({"checks_passed": False}, "the checks failed"),
        ({"steps": 150}, "150 steps taken, above"),
        ({"repair_rounds": 1}, "1 repair round, above"),
        ({"unplanned_paths": 2}, "2 paths outside the strategy, above"),
    ],
)
def test_a_worse_change_than_usual_lowers_confidence_and_says_why(worse, words):
    confidence = estimate([YES] * 10, [], replace(USUAL, **worse))
    assert confidence.value < chance([YES] * 10)
    assert [term.effect < 0 for term in confidence.terms if words in term.reason] == [True]


def test_a_change_is_judged_against_that_agents_usual():
    large = Outline(files(30, added=40), checks_passed=True, steps=150)
    assert chance([answer(True, large)] * 10, large) == pytest.approx(chance([YES] * 10))
    assert chance([YES] * 10, large) < 0.7


def test_an_answer_is_stored_as_a_few_numbers():
    given_answer = answer(False, replace(USUAL, files=files(5000, added=3)))
    stored = msgspec.json.encode(given_answer)
    assert len(stored) < 200
    assert msgspec.json.decode(stored, type=Answer) == given_answer


counts = st.integers(0, 10**9)
evidences = st.none() | st.builds(
    Outline,
    st.builds(files, st.integers(0, 3), added=counts, removed=counts),
    st.none() | st.booleans(),
    counts,
    st.none() | counts,
    counts,
)
records = st.lists(st.builds(answer, st.booleans(), evidences), max_size=12)


@given(records, records, evidences)
def test_the_terms_add_up_to_a_probability(here, elsewhere, outline):
    confidence = estimate(here, elsewhere, outline)
    assert 0 <= confidence.value <= 1
    assert confidence.answers == len(here)
    total = 0.5 + sum(term.effect for term in confidence.terms)
    assert total == pytest.approx(confidence.value, abs=0.035)


@given(st.lists(st.sampled_from([YES, NO])), st.lists(st.sampled_from([YES, NO])))
def test_a_rejection_never_earns_more_than_an_approval(here, elsewhere):
    assert chance([*here, NO], None, elsewhere) < chance([*here, YES], None, elsewhere)


def test_the_benchmark_predicts_each_row_before_learning_from_it(tmp_path):
    row = {"agent": "a", "project": "p", "checks_passed": True, "steps": 20}
    row["files"] = msgspec.to_builtins(USUAL.files)
    data = tmp_path / "rows.jsonl"
    data.write_text("\n".join(json.dumps(row | {"resolved": ok}) for ok in (True, False, True)))
    printed = subprocess.check_output([sys.executable, BENCHMARK, data, "--predictions"])
    expected = [chance([]), chance([YES]), chance([YES, NO])]
    assert list(map(float, printed.split())) == pytest.approx(expected, abs=1e-6)
    assert b"AUROC within one agent" in subprocess.check_output([sys.executable, BENCHMARK, data])
