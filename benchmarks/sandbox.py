"""What each back end adds to one command, with and without a `network` list.

The command is `true`, in a project that has packages, for a person who has five tools' caches.
Each round builds its sandbox anew, as a check does.
"""

import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

from harness import Ratio, Sample, arguments, interleaved, report, require, scratch, timed

from cleveragents.domain.network import parse_endpoint
from cleveragents.sandbox import probe
from cleveragents.sandbox.backend import Backend
from cleveragents.sandbox.layout import Layout
from cleveragents.sandbox.process import BASH
from cleveragents.sandbox.sandbox import Sandbox

CACHES = (".cache/uv", ".cache/pip", ".cache/pre-commit", ".npm/_cacache", ".cargo/registry")
OVERLAYS = {"bubblewrap": "its own overlays", "launcher": "as before 0.11", None: "no overlays"}
LISTS = {"": ((), 25), ", with a list": (("localhost:5432", "example.com"), 60)}


def bare() -> Sample:
    with timed() as sample:
        subprocess.run([*BASH, "true"], check=True)
    return sample


def confined(layout: Layout, backend: Backend, entries: tuple[str, ...]) -> Sample:
    with timed() as sample:
        sandbox = Sandbox(layout, backend, endpoints=list(map(parse_endpoint, entries)))
        outcome = sandbox.run("true", timeout_seconds=30)
    require(outcome.exit_code == 0, outcome.output)
    return sample


def workspace(folder: Path, checkout: Path, backend: Backend) -> Layout:
    for name in ("tree", "scratch"):
        (folder / name).mkdir(parents=True)
    return Layout(
        tree=folder / "tree",
        checkout=checkout,
        scratch=folder / "scratch",
        layer=folder / "layers",
        sources={"node_modules": (checkout / "node_modules",)} if backend.has_overlays else {},
    )


def main() -> None:
    options = arguments(__doc__, rounds=40).parse_args()
    with scratch() as folder:
        for cache in CACHES:
            Path(os.environ["HOME"], cache).mkdir(parents=True)
        (folder / "project/node_modules").mkdir(parents=True)
        contenders, aims = {"bash alone": bare}, {}
        for number, backend in enumerate(probe.candidates(shutil.which("bwrap"))):
            if not probe.problem_with(backend, folder):
                layout = workspace(folder / str(number), folder / "project", backend)
                for suffix, (entries, aim) in LISTS.items():
                    name = (
                        f"{backend.name} ({OVERLAYS[getattr(backend, 'overlays', None)]}){suffix}"
                    )
                    contenders[name], aims[name] = partial(confined, layout, backend, entries), aim
        medians = interleaved(contenders, options.rounds)
    added = {name: medians[name]["wall ms"] - medians["bash alone"]["wall ms"] for name in aims}
    report(options, medians, [Ratio(name, "ms added", added[name], aims[name], 1) for name in aims])


if __name__ == "__main__":
    main()
