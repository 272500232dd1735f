"""Trying a project in the sandbox with no plan, so that its first plan is not the experiment."""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cleveragents.domain.action import Action
from cleveragents.domain.network import Endpoint
from cleveragents.domain.plan import Plan
from cleveragents.domain.revision import Check
from cleveragents.sandbox.layout import Access, Layout
from cleveragents.sandbox.process import follow
from cleveragents.sandbox.sandbox import Sandbox
from cleveragents.services.actions import FoundAction
from cleveragents.services.drafting import Drafter
from cleveragents.services.execution.clean_room import CleanRoom
from cleveragents.services.execution.preparation import SetupError
from cleveragents.services.execution.project_commands import Unheard, choose_sandbox
from cleveragents.services.execution.workbench import Workbench
from cleveragents.services.installation import Installation
from cleveragents.services.projects import ProjectFolder

DOWNLOAD_SECONDS = 20
ANY_HOST = Endpoint("*.*")


class _Onlooker(Unheard):
    def __init__(self, plan: Plan, on_output: Callable[[str], None]) -> None:
        super().__init__(plan, lambda: False)
        self._on_output = on_output

    def output(self, text: str) -> None:
        self._on_output(text)


class Rehearsal:
    def __init__(self, installation: Installation) -> None:
        self._installation = installation

    @property
    def has_sandbox(self) -> bool:
        return choose_sandbox(self._installation).backend is not None

    def run_checks(self, place: ProjectFolder, on_output: Callable[[str], None]) -> list[Check]:
        """The results of the project's checks on its files as they are, in the clean room."""
        action = FoundAction(Action(name="", task="Try the checks", command="true"))
        plan = Drafter(self._installation).draft(action, place, {}, "", {})
        if not plan.checks:
            return []
        workbench = Workbench(self._installation)
        commands = workbench.commands(_Onlooker(plan, on_output))
        with workbench.fresh(plan) as base:
            try:
                return [result.check for result in CleanRoom(workbench, commands, base).run({})]
            except SetupError as error:
                return [Check("setup", passed=False, output=error.message, advice=error.hint)]

    def registries_used_by(self, downloads: Sequence[str]) -> list[str]:
        """The hosts that the person's own tools go to, mirrors and redirects included."""
        with ThreadPoolExecutor() as pool:
            hosts = [str(host) for each in pool.map(self._hosts_of, downloads) for host in each]
        return list(dict.fromkeys(hosts))

    def _hosts_of(self, download: str) -> list[Endpoint]:
        """It runs in an empty folder, where nothing of the project's has a say."""
        with tempfile.TemporaryDirectory(prefix="probe-", dir=self._installation.folder) as name:
            tree, scratch, layer = (Path(name, each) for each in ("tree", "scratch", "layers"))
            for folder in (tree, scratch):
                folder.mkdir()
            layout = Layout(tree=tree, checkout=tree, scratch=scratch, layer=layer)
            backend = choose_sandbox(self._installation).backend
            with Sandbox(layout, backend, endpoints=[ANY_HOST]).started(download, Access()) as run:
                follow(run.process, (), DOWNLOAD_SECONDS, lambda text: None, lambda: False)
            return list(run.gateway.asked) if run.gateway else []
