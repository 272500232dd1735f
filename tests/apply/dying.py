"""The command line, which sends itself SIGNAL before its Nth rename or deletion in the checkout."""

import itertools
import os
import signal
import sys

from cleveragents.cli.main import main

name, last = sys.argv.pop(1), int(sys.argv.pop(1))
steps, checkout = itertools.count(1), os.getcwdb() + b"/"


def watch(event, arguments):
    changing = event in ("os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "os.chmod")
    inside = changing and isinstance(arguments[0], bytes) and arguments[0].startswith(checkout)
    if inside and next(steps) == last:
        signal.raise_signal(signal.Signals[name])


signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(watch)
main()
