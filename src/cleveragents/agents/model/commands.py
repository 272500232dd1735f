"""A phase's commands, the model's and our own, which all run in one session of the sandbox."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from cleveragents.agents.job import Job
from cleveragents.agents.model.files import ToolError
from cleveragents.sandbox.layout import Access
from cleveragents.sandbox.process import Outcome
from cleveragents.sandbox.session import Session

GIT = shutil.which("git") or "git"
OWN_SECONDS, MOST_OWN_BYTES = 30, 4_000_000
NOT_FOUND, BROKEN_PIPE = 1, 141


class Commands:
    def __init__(self, job: Job, readable: Iterable[Path]) -> None:
        self._supervisor, self._session = job.supervisor, Session(job.sandbox)
        self._access = Access(network=job.network, readonly_mounts=tuple(readable))

    def run(self, command: str, seconds: float, *, network: bool) -> Outcome:
        """A command that alone was granted the network leaves nothing running with it."""
        access = replace(self._access, network=network or self._access.network)
        try:
            return self._session.run(
                command,
                access,
                timeout_seconds=min(seconds, self._supervisor.seconds_left()),
                on_output=self._supervisor.output,
                should_stop=self._supervisor.should_stop,
            )
        finally:
            if access != self._access:
                self._session.close()

    def read_from(self, command: str) -> tuple[str, bool]:
        """What one of our own commands prints, and whether that is all of it."""
        chunks: list[str] = []
        outcome = self._session.run(
            f"set -o pipefail; {{ {command}; }} | command -p head -c {MOST_OWN_BYTES}",
            self._access,
            timeout_seconds=OWN_SECONDS,
            on_output=chunks.append,
            should_stop=self._supervisor.should_stop,
        )
        if outcome.exit_code not in (0, NOT_FOUND, BROKEN_PIPE):
            raise ToolError(outcome.output.strip().rpartition("\n")[2] or f"It {outcome.ending}.")
        return "".join(chunks), outcome.exit_code != BROKEN_PIPE

    def close(self) -> None:
        self._session.close()
