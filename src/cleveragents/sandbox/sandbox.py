"""Where agents and checks run: the workspace, with a clean environment."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from cleveragents.domain.agent import Limits
from cleveragents.domain.network import Endpoint, parse_endpoint
from cleveragents.domain.secrets import longest_first, secrets_in
from cleveragents.sandbox import environment, process
from cleveragents.sandbox.backend import Backend
from cleveragents.sandbox.layout import Access, Layout
from cleveragents.sandbox.limits import THREADS_A_PROCESS, Meter
from cleveragents.sandbox.process import Launch, Outcome
from cleveragents.sandbox.view import View

if TYPE_CHECKING:
    from cleveragents.sandbox.gateway import Gateway


class Running(NamedTuple):
    """A command that has started. The values in `secrets` must be blanked in what it prints."""

    process: subprocess.Popen[bytes]
    secrets: tuple[str, ...]
    meter: Meter
    gateway: "Gateway | None"

    @property
    def refused(self) -> list[Endpoint]:
        asked = self.gateway.asked if self.gateway else {}
        return [endpoint for endpoint, was_allowed in asked.items() if not was_allowed]

    def take_refused(self) -> list[Endpoint]:
        """The same, and then forget them."""
        refused = self.refused
        if self.gateway:
            self.gateway.forget_asked()
        return refused


@dataclass(frozen=True)
class Sandbox:
    """Runs commands in one workspace. With no `backend`, only the environment is cleaned.

    Every command gets the variables in `env`, beside the harmless ones of this process, and may
    reach `endpoints`. `on_refused` hears of each host that one wanted in vain, once it has ended.
    `left_out` tells which of some paths the checkout has, and the workspace was not given.
    """

    layout: Layout
    backend: Backend | None
    env: Mapping[str, str] = field(default_factory=dict)
    endpoints: Sequence[Endpoint] = ()
    limits: Limits = field(default_factory=Limits)
    private_values: Sequence[str] = ()
    left_out: Callable[[Iterable[str]], list[str]] = lambda paths: []
    on_refused: Callable[[Endpoint], None] = lambda endpoint: None

    @property
    def confined(self) -> bool:
        return self.backend is not None

    @property
    def has_namespaces(self) -> bool:
        return bool(self.backend and self.backend.has_namespaces)

    @property
    def root(self) -> Path:
        """The workspace's path as commands see it."""
        return self.layout.checkout if self.has_namespaces else self.layout.tree

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        """What is to be blanked in all that is stored or sent."""
        return longest_first((*secrets_in(os.environ), *self.private_values))

    def moved_paths(self) -> dict[Path, Path]:
        """The paths that copies of the person's packages must have in place of others."""
        moved = self._view.moved_paths() if self._view else {}
        return moved if self.has_namespaces else moved | {self.layout.checkout: self.layout.tree}

    def starting_in(self, folder: str) -> "Sandbox":
        """This sandbox, with commands starting in another folder of the workspace."""
        return replace(self, layout=msgspec.structs.replace(self.layout, folder=folder))

    def blanking(self, secrets: Iterable[str]) -> "Sandbox":
        """This sandbox, with further `secrets`."""
        return replace(self, private_values=(*self.private_values, *secrets))

    def beside(self, name: str) -> "Sandbox":
        """One for a program that runs meanwhile. It shares the files, and not what is installed."""
        layer = self.layout.layer / name
        return replace(self, layout=msgspec.structs.replace(self.layout, layer=layer))

    def run(
        self,
        command: str,
        *,
        timeout_seconds: float,
        access: Access | None = None,
        shell: Sequence[str] = process.BASH,
        on_output: Callable[[str], None] = lambda text: None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> Outcome:
        """Run a shell command to its end."""
        access = access or Access()
        with self.started(command, access, shell) as running:
            outcome = process.follow(
                running.process, running.secrets, timeout_seconds, on_output, should_stop
            )
        return self.explained(outcome, running, access)

    def explained(self, outcome: Outcome, running: Running, access: Access) -> Outcome:
        """With the limit at which it was ended, or with what the sandbox kept from it."""
        if running.meter.exceeded:
            return outcome._replace(exit_code=None, exceeded=running.meter.exceeded)
        if not outcome.exit_code:
            return outcome
        return outcome._replace(advice=self.advice(outcome.output, running, access))

    @contextmanager
    def started(
        self,
        command: str,
        access: Access,
        shell: Sequence[str] = process.BASH,
        *,
        stdin: int = subprocess.DEVNULL,
        stderr: int = subprocess.STDOUT,
    ) -> Iterator[Running]:
        """Start a shell command, for a caller that talks to it. It ends with this block."""
        layout = self.layout
        folders = (layout.tree, layout.scratch, layout.layer)
        meter = Meter(self.limits, folders, has_own_root=self.has_namespaces)
        with ExitStack() as scope:
            gateway = self._gateway(access, scope)
            launch = self._launch([*shell, command], access, gateway)
            child = scope.enter_context(process.started(launch, stdin=stdin, stderr=stderr))
            scope.enter_context(meter.watching(child.pid, lambda: process.end(child)))
            running = Running(child, launch.secrets, meter, gateway)
            try:
                yield running
            finally:
                scope.close()
                if meter.exceeded:
                    shutil.rmtree(layout.scratch, ignore_errors=True)
                    layout.scratch.mkdir(exist_ok=True)
                for endpoint in running.refused:
                    self.on_refused(endpoint)

    def advice(self, output: str, running: Running, access: Access) -> str | None:
        """What the sandbox kept from a command that failed with that output, if anything."""
        if not (view := self._view):
            return None
        from cleveragents.sandbox import diagnosis

        return diagnosis.advice(
            output,
            refused=running.refused,
            allowed=None if access.network else self._endpoints(access),
            is_hidden=view.hides(access),
            as_on_host=view.as_on_host,
            left_out=lambda words: self.left_out(self._from_the_top(words)),
            has_tmp=self.has_namespaces,
        )

    @cached_property
    def _view(self) -> View | None:
        return View(self.layout, self.backend) if self.backend else None

    def _from_the_top(self, words: Iterable[str]) -> Iterator[str]:
        """Each that may be a path in the workspace, as one from its top."""
        for word in words:
            path = Path(os.path.normpath(self.root / self.layout.folder / word))
            if self.root in path.parents and ".git" not in path.parts:
                yield str(path.relative_to(self.root))

    def _endpoints(self, access: Access) -> list[Endpoint]:
        return [*self.endpoints, *map(parse_endpoint, access.endpoints)]

    def _gateway(self, access: Access, scope: ExitStack) -> "Gateway | None":
        if not (self.backend and self._endpoints(access)) or access.network:
            return None
        from cleveragents.sandbox.gateway import Gateway

        gateway = Gateway(self._endpoints(access), with_own_loopback=self.has_namespaces)
        return scope.enter_context(gateway)

    def _launch(self, argv: list[str], access: Access, gateway: "Gateway | None") -> Launch:
        env, start = self._environment(access, gateway), self.layout.tree / self.layout.folder
        start.mkdir(parents=True, exist_ok=True)
        handover_fd = gateway.handover_fd if gateway else None
        if self.backend and self._view:
            rules = self._view.rules(access)._replace(
                ports=gateway.ports if gateway else (),
                handover_fd=handover_fd,
                most_threads=self.limits.max_processes * THREADS_A_PROCESS,
            )
            argv = self.backend.wrap(rules, argv)
        return Launch(
            argv,
            start,
            env,
            longest_first((*self.secrets, *secrets_in(access.env))),
            hunt_strays=not self.confined,
            pass_fds=() if handover_fd is None else (handover_fd,),
        )

    def _environment(self, access: Access, gateway: "Gateway | None") -> dict[str, str]:
        usual = environment.usual_variables(self.layout, self.root)
        env = usual | dict(self.env) | {"PATH": usual["PATH"], "PWD": usual["PWD"]}
        if not self.has_namespaces:
            env |= environment.away_from_the_checkout(self.layout, env.get("PYTHONPATH"))
        if gateway:
            env |= environment.through_proxy(gateway.proxy_port)
        elif access.network or not self.confined:
            env |= environment.inherited(environment.PERSONS_PROXY)
        if self._view:
            env |= self._view.variables()
            env |= environment.for_java_builds(env, gateway.proxy_port if gateway else None)
            if not (access.network or self._endpoints(access)):
                env |= environment.OFFLINE
        return env | access.env
