"""An installation of a given size, and a clock on every way into it. See wide.py."""

import asyncio
import functools
import gc
import inspect
import json
import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Self
from unittest import mock

import click
import httpx
import scenes
from click.testing import CliRunner
from harness import Sample, require, timed
from litestar import Litestar
from litestar.di import Provide

from cleveragents import CleverAgents, Settings
from cleveragents.cli.main import cleveragents
from cleveragents.domain.access import Role
from cleveragents.domain.event import EventKind
from cleveragents.domain.moves import work
from cleveragents.server import callers, web
from cleveragents.server.site import Site
from cleveragents.services.actions import ActionService
from cleveragents.services.changes import ChangeService
from cleveragents.services.configuration import ConfigService
from cleveragents.services.history import HistoryService
from cleveragents.services.housekeeping import Housekeeping
from cleveragents.services.plans import PlanLifecycleService
from cleveragents.services.profiles import AutomationProfileService
from cleveragents.services.projects import ProjectService
from cleveragents.services.tokens import TokenService
from tests.model_server import ModelServer

SERVICES = (
    *(ActionService, AutomationProfileService, ChangeService, ConfigService, HistoryService),
    *(Housekeeping, PlanLifecycleService, ProjectService, TokenService),
)
METHODS = [(CleverAgents, "run")] + [
    (service, name)
    for service in SERVICES
    for name, member in vars(service).items()
    if inspect.isfunction(member) and not name.startswith("_")
]
PROJECT = "api"
URL = "http://localhost"
WAITING = 60


class Size(NamedTuple):
    """`events` are in each new plan's log, and `file_kb` is the size of one changed file.

    Ten times the `steps` must stay under a plan's default limit.
    """

    plans: int = 1000
    events: int = 500
    files: int = 1000
    changed_files: int = 50
    file_kb: int = 300
    steps: int = 18
    output_kb: int = 2000


class Scene(ExitStack):
    """`command` changes files and prints output, as much as the size says."""

    def __init__(self, folder: Path, size: Size, model: ModelServer) -> None:
        super().__init__()
        self.folder, self.size, self.model = folder, size, model
        self.repo = scenes.repository(folder / "repo", size.files)
        lines = (f"{number:049}\n" for number in range(size.file_kb * 20))
        (self.repo / "large.txt").write_text("".join(lines))
        small = " ".join(map(scenes.source_path, range(size.changed_files - 1)))
        self.command = (
            f"sed -i 's/value_7 /changed /' {small} && sed -i 's/00$/changed/' large.txt"
            f" && yes 'A line of output' | head -c {size.output_kb}000"
        )
        self._spent: dict[str, list[float]] = defaultdict(list)

    def __enter__(self) -> Self:
        self.app = self.enter_context(CleverAgents(Settings(home=self.folder / "state")))
        self.app.projects.add(PROJECT, self.repo)
        scenes.fill(self.app, self.repo, self.size.plans, WAITING)
        self.token = self.app.tokens.create("benchmark", Role.ADMIN)
        site = web.build(self.app, Site(URL, 80), threading.Event())
        self._client = httpx.AsyncClient(transport=httpx.ASGITransport(site), base_url=URL)
        self._loop = self.enter_context(asyncio.Runner())
        return self

    def timing(self, course: Callable[[Self], None]) -> Sample:
        """The mean CPU time of each operation that the course made, directly or not."""
        self._spent.clear()
        home = {"CLEVERAGENTS_HOME": str(self.folder / "state")}
        with chdir(self.repo), mock.patch.dict(os.environ, home), ExitStack() as clocks:
            for service, name in METHODS:
                clocked = self._clocked(f"{service.__name__}.{name}", getattr(service, name))
                clocks.enter_context(mock.patch.object(service, name, clocked))
            gc.collect()
            gc.freeze()  # Otherwise one operation pays for a look at all the other scenes' objects.
            course(self)
        return {name: fmean(times) for name, times in self._spent.items()}

    def cli(self, name: str, *arguments: str) -> str:
        """What a command printed. A remark in brackets in its `name` only tells rows apart."""
        words = [*takewhile(lambda word: word[0] != "(", name.split()), *arguments]
        with self._clock(name):
            result = CliRunner().invoke(
                cleveragents, words, standalone_mode=False, catch_exceptions=False
            )
        require(result.return_value in (None, 0, 3), f"{words} failed: {result.output[-2000:]}")
        return result.stdout

    def start(self, name: str, *arguments: str) -> str:
        return self.with_log(json.loads(self.cli(name, *arguments, "--json"))["id"])

    def answer(self, name: str, plan_id: str, *arguments: str) -> None:
        self.cli(name, plan_id, *arguments, "--digest", self.app.ledger.get(plan_id).digest)

    def http(self, endpoint: str, body: object = None, **parts: object) -> Any:
        method, path = endpoint.format(**parts).split()
        headers = {"Authorization": f"Bearer {self.token}"}
        with self._clock(endpoint):
            reply = self._loop.run(self._client.request(method, path, json=body, headers=headers))
        require(reply.is_success, f"{method} {path} gave {reply.status_code}: {reply.text[:2000]}")
        return reply

    def with_log(self, plan_id: str) -> str:
        with self.app.ledger.open(plan_id) as transition:
            for _ in range(self.size.events):
                transition.make(work.log, EventKind.NOTICE, "A notice")
        return plan_id

    @contextmanager
    def _clock(self, name: str) -> Iterator[None]:
        with timed() as sample:
            yield
        self._spent[name].append(sample["CPU ms"])

    def _clocked(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        return functools.wraps(method)(self._clock(name)(method))


def endpoints() -> set[str]:
    application = Litestar(
        web.ROUTES,
        dependencies={"session": Provide(callers.session_of)},
        openapi_config=None,
        logging_config=None,
    )
    return {
        f"{method} {re.sub(r':[a-z]+}', '}', route.path)}"
        for route in application.routes
        for method in route.methods - {"OPTIONS", "HEAD"}
    }


def operations() -> set[str]:
    """Every command, service method and endpoint that there is."""
    methods = (f"{service.__name__}.{name}" for service, name in METHODS)
    return {*_commands(cleveragents), *methods, *endpoints()}


def _commands(group: click.Group, prefix: str = "") -> Iterator[str]:
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from _commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name
