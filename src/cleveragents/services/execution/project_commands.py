"""A plan's sandbox, and running the project's own commands in it: `setup` and the checks."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from glob import escape, glob
from pathlib import Path
from typing import Protocol

from cleveragents.domain.errors import CleverAgentsError
from cleveragents.domain.event import EventKind
from cleveragents.domain.network import Endpoint, parse_endpoint
from cleveragents.domain.plan import Plan
from cleveragents.sandbox.environment import HARMLESS, REGISTRIES, inherited
from cleveragents.sandbox.layout import Access, Layout
from cleveragents.sandbox.probe import Choice, choose_backend
from cleveragents.sandbox.process import STRICT_BASH, Outcome
from cleveragents.sandbox.sandbox import Sandbox
from cleveragents.services.installation import Installation
from cleveragents.workspace.repository import global_config
from cleveragents.workspace.workspace import Workspace

SWITCHED_OFF = Choice(None, ("the sandbox is switched off",), "Set `core.sandbox` to `auto`.")


def choose_sandbox(installation: Installation) -> Choice:
    is_off = installation.core().sandbox == "off"
    return SWITCHED_OFF if is_off else choose_backend(installation.folder)


class Audience(Protocol):
    """Whoever hears what a plan's commands do, and may stop them. A `Lease` is one."""

    plan: Plan

    def output(self, text: str) -> None: ...

    def log(self, kind: EventKind, message: str) -> None: ...

    def should_stop(self) -> bool: ...

    def raise_if_stopped(self) -> None: ...


class Unheard:
    """The audience of a run on some other tree than the change's. It touches no database."""

    def __init__(self, plan: Plan, should_stop: Callable[[], bool]) -> None:
        self.plan, self._should_stop = plan, should_stop

    def output(self, text: str) -> None:
        """It would be taken for what the checks made of the change."""

    def log(self, kind: EventKind, message: str) -> None:
        """The same goes for this."""

    def should_stop(self) -> bool:
        return self._should_stop()

    def raise_if_stopped(self) -> None:
        if self._should_stop():
            raise CleverAgentsError("It was stopped.")


class ProjectCommands:
    def __init__(self, installation: Installation, audience: Audience) -> None:
        self._installation, self.audience = installation, audience
        self._refused: set[Endpoint] = set()

    @property
    def plan(self) -> Plan:
        return self.audience.plan

    @cached_property
    def choice(self) -> Choice:
        is_off = self.plan.request.policy.sandbox == "off"
        return SWITCHED_OFF if is_off else choose_sandbox(self._installation)

    def sandbox(self, workspace: Workspace) -> Sandbox:
        request, snapshot = self.plan.request, workspace.snapshot
        layout = Layout(
            tree=workspace.tree,
            checkout=workspace.checkout.root,
            scratch=workspace.scratch,
            folder=request.folder,
            dependencies=tuple(map(os.fsdecode, snapshot.packages)),
            sources={
                os.fsdecode(name): tuple(Path(os.fsdecode(layer)) for layer in stack)
                for name, stack in snapshot.sources.items()
            },
            layer=workspace.layer,
            borrowed=tuple((Path(real), Path(seen)) for real, seen in snapshot.borrowed),
            hidden=(self._installation.folder, self._installation.config_path.parent),
            mounts=tuple(
                workspace.checkout.root / Path(mount).expanduser()
                for mount in request.policy.mounts
            ),
            earlier_caches=tuple(Path(os.fsdecode(each)) for each in snapshot.earlier_caches),
            git_config=global_config(workspace.checkout),
        )
        return Sandbox(
            layout,
            self.choice.backend,
            env=inherited(request.policy.env) | request.arguments,
            endpoints=list(map(parse_endpoint, request.policy.endpoints)),
            limits=self.plan.controls.limits,
            private_values=workspace.private_values,
            left_out=workspace.left_out,
            on_refused=self._log_refusal,
        )

    def _log_refusal(self, endpoint: Endpoint) -> None:
        if endpoint not in self._refused:
            self._refused.add(endpoint)
            message = f"The sandbox refused {endpoint}, which is not in the `network` list"
            self.audience.log(EventKind.NOTICE, message)

    def run(
        self,
        workspace: Workspace,
        command: str,
        folder: str = ".",
        *,
        network: bool = False,
        on_output: Callable[[str], None] = lambda text: None,
    ) -> Outcome:
        def output(text: str) -> None:
            self.audience.output(text)
            on_output(text)

        self.audience.output(f"$ {command}\n")
        outcome = (
            self.sandbox(workspace)
            .starting_in(folder)
            .run(
                command,
                timeout_seconds=self.plan.controls.limits.timeout_seconds,
                access=Access(network=network or self.plan.request.policy.network),
                shell=STRICT_BASH,
                on_output=output,
                should_stop=self.audience.should_stop,
            )
        )
        self.audience.raise_if_stopped()
        return outcome

    def key(self, workspace: Workspace, *more: object) -> str:
        """A hash of `more`, and of what a command's result rests on besides the files."""
        policy, root = self.plan.request.policy, workspace.checkout.path
        variables = sorted(inherited((*HARMLESS, *REGISTRIES, "PATH", *policy.env)).items())
        packages = [_contents(root + b"/" + name) for name in workspace.snapshot.dependencies]
        grants = (policy.setup_network, policy.mounts, policy.endpoints)
        rules = (self.choice.backend, policy.setup, grants)
        return hashlib.sha256(ascii((root, variables, packages, rules, more)).encode()).hexdigest()


def _contents(packages: bytes) -> list[tuple[bytes, int]]:
    """What an install alters, and merely using the packages does not."""
    found = []
    for folder in (packages, *glob(escape(packages) + b"/lib/*/site-packages")):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir():
                    found.append((entry.path, entry.stat(follow_symlinks=False).st_mtime_ns))
                elif not entry.name.startswith((b".", b"__pycache__")):
                    found.append((entry.path, entry.inode()))
    return sorted(found)
