"""What the speed benchmarks share: a clean place to run, interleaved rounds, and the report."""

import argparse
import compileall
import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))  # The benchmarks use the tests' repositories and scripted models.

# /tmp is often in memory, where a sync costs nothing.
DISK = os.environ.get("TMPDIR", "/var/tmp")

Sample = dict[str, float]
Contender = Callable[[], Sample]


class Ratio(NamedTuple):
    """`ours` over `theirs`. It meets its target if it is `at_most` that."""

    name: str
    unit: str
    ours: float
    theirs: float
    at_most: float | None = None

    @property
    def value(self) -> float:
        return self.ours / self.theirs

    @property
    def met(self) -> bool | None:
        return self.at_most and self.value <= self.at_most


def arguments(doc: str, rounds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=doc, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=count, default=rounds, help=f"default: {rounds}")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    return parser


def count(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def require(condition: object, failure: str) -> None:
    """End the benchmark unless a contender did its job: a figure for less is worthless."""
    if not condition:
        sys.exit(f"error: {failure}")


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder on disk. While it lasts, this process has none of the machine's settings."""
    from tests.support import clean_environment

    compileall.compile_dir(ROOT / "src", quiet=1)
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=DISK) as name:
        folder = Path(name).resolve()
        with mock.patch.dict(os.environ, clean_environment(folder), clear=True):
            yield folder


def cpu_seconds() -> float:
    """Used so far by this process, and by the children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


@contextmanager
def timed() -> Iterator[Sample]:
    """Once the block has ended, the sample holds its wall and CPU time."""
    sample: Sample = {}
    wall, cpu = time.perf_counter(), cpu_seconds()
    yield sample
    sample["wall ms"] = (time.perf_counter() - wall) * 1000
    sample["CPU ms"] = (cpu_seconds() - cpu) * 1000


def run(*argv: object, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """What a program printed. It must succeed."""
    words = list(map(str, argv))
    done = subprocess.run(
        words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    require(done.returncode == 0, f"{words} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def interleaved(
    contenders: Mapping[str, Contender], rounds: int, *, warm_ups: int = 1
) -> dict[str, Sample]:
    """Each contender's medians. They take turns, and a different one goes first in each round.

    Warm-ups do not count: they fill caches and compile bytecode.
    """
    names = list(contenders)
    samples: dict[str, list[Sample]] = {name: [] for name in names}
    for number in range(warm_ups + rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(contenders[name]())
    return {
        name: {unit: median(sample[unit] for sample in own[warm_ups:]) for unit in own[-1]}
        for name, own in samples.items()
    }


def machine() -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}"
    )


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in rows
    )


def report(
    options: argparse.Namespace, medians: Mapping[str, Sample], ratios: Sequence[Ratio]
) -> None:
    if options.json:
        rows = [ratio._asdict() | {"ratio": ratio.value, "met": ratio.met} for ratio in ratios]
        setting = {"machine": machine(), "rounds": options.rounds}
        print(json.dumps(setting | {"medians": medians, "ratios": rows}, indent=2))
        return
    units = list(dict.fromkeys(unit for sample in medians.values() for unit in sample))
    figures = [
        [name, *(figure(sample[unit]) if unit in sample else "" for unit in units)]
        for name, sample in medians.items()
    ]
    print(f"Medians of {options.rounds} rounds. {machine()}.\n")
    print(table([["", *units], *figures]), end="\n\n")
    print(table([["", "", "ours", "theirs", "ratio", "at most", ""], *map(_cells, ratios)]))


def _cells(ratio: Ratio) -> list[str]:
    target = (
        [f"{ratio.at_most:g}x", "met" if ratio.met else "MISSED"] if ratio.at_most else ["", ""]
    )
    figures = [figure(ratio.ours), figure(ratio.theirs), f"{ratio.value:.2f}x"]
    return [ratio.name, ratio.unit, *figures, *target]
