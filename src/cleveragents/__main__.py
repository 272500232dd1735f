"""The process behind the `cleveragents` command."""

import atexit
import gc

# Imports make many objects and almost no garbage, and at exit nothing is worth collecting. At its
# default pace the collector takes a fifth of a short command's time.
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    from cleveragents.cli import main as cli

    cli.main()


if __name__ == "__main__":
    main()
