"""Small programs that prepare a command's process, and then start the command.

One runs before many commands, in a bare interpreter. So they import only each other and the
quickest of the standard modules: `_socket` for `socket`, and `_signal` for `signal`.
"""

import _signal  # type: ignore[import-not-found]
import os


def become(argv: list[str]) -> None:
    """Run a program in place of this one, with the signals that Python ignores put back."""
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    os.execv(argv[0], argv)
