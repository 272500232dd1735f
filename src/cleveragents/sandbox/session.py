"""Commands that run one after another in one sandbox, so that a server outlives its command."""

import os
import select
import shlex
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from cleveragents.sandbox import process
from cleveragents.sandbox.layout import Access
from cleveragents.sandbox.process import Outcome, Output
from cleveragents.sandbox.sandbox import Running, Sandbox

# It reads commands that end in a NUL, and reports each exit code on its standard error.
DRIVER = (
    "exec 3>&2 2>&1; while IFS= read -r -d '' line; do "
    f'{shlex.join(process.BASH)} "$line" </dev/null 3>&-; echo $? >&3; done'
)
MOST_READS_TO_DRAIN = 16


class Session:
    """It starts when first needed. A command that must be cut short ends all that is running."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._scope = sandbox, ExitStack()
        self._running: Running | None = None
        self._access = Access()

    def run(
        self,
        command: str,
        access: Access,
        *,
        timeout_seconds: float,
        on_output: Callable[[str], None] = lambda text: None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> Outcome:
        """Another `access` than the last also ends what is running, so that none of it gains."""
        running = self._started(access)
        deadline, output = time.monotonic() + timeout_seconds, Output(running.secrets, on_output)
        assert running.process.stdin
        with suppress(BrokenPipeError):
            os.write(running.process.stdin.fileno(), os.fsencode(command) + b"\0")
        code = _exit_code(running, output, lambda: should_stop() or time.monotonic() > deadline)
        timed_out = code is None and time.monotonic() > deadline
        outcome = self._sandbox.explained(Outcome(code, output.close(), timed_out), running, access)
        if code is None or running.process.poll() is not None:
            self.close()
        for endpoint in running.take_refused():
            self._sandbox.on_refused(endpoint)
        return outcome

    def close(self) -> None:
        self._running = None
        self._scope.close()

    def _started(self, access: Access) -> Running:
        if self._running and (access != self._access or self._running.process.poll() is not None):
            self.close()
        if not self._running:
            pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
            starting = self._sandbox.started(DRIVER, access, process.BASH, **pipes)
            self._running, self._access = self._scope.enter_context(starting), access
        return self._running


def _exit_code(running: Running, output: Output, should_stop: Callable[[], bool]) -> int | None:
    child = running.process
    assert child.stdout
    assert child.stderr
    printed, reported, events = child.stdout.fileno(), child.stderr.fileno(), select.poll()
    for pipe in (printed, reported):
        events.register(pipe, select.POLLIN)
    code = None
    while code is None and not should_stop():
        ready = dict(events.poll(process.POLL_SECONDS * 1000))
        if printed in ready and not output.read(printed):
            events.unregister(printed)
        if reported in ready and (said := os.read(reported, 4096)):
            code = int(said) if said.strip().isdigit() else None
            output.add(said if code is None else b"")  # Why the sandbox did not start.
        elif child.poll() is not None:
            code = child.returncode if child.returncode >= 0 else 128 - child.returncode
    for _ in range(MOST_READS_TO_DRAIN):
        if not (printed in dict(events.poll(0)) and output.read(printed)):
            break
    return code
