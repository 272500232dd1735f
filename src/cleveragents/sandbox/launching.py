"""The command line that starts one of the `launchers`."""

import marshal
from pathlib import Path

from cleveragents.sandbox.toolchains import PYTHON

LAUNCHERS = Path(__file__).with_name("launchers")
START = (
    "import sys, marshal; sys.path.append(sys.argv[1]); from launchers import {0}; "
    "{0}.launch(marshal.loads(bytes.fromhex(sys.argv[2])), sys.argv[3:])"
)


def launcher(name: str, settings: object) -> list[str]:
    """The words that follow are the program that it starts. `settings` are plain data."""
    encoded = marshal.dumps(settings).hex()  # type: ignore[arg-type]
    return [PYTHON, "-ISc", START.format(name), str(LAUNCHERS.parent), encoded]
