"""Actions: the user's own, a project's, and those built in."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cleveragents.config import documents, files
from cleveragents.domain.action import Action
from cleveragents.domain.built_in_actions import BUILT_IN_ACTIONS
from cleveragents.domain.errors import UsageError, unknown_name
from cleveragents.domain.project import Project
from cleveragents.services import project_files
from cleveragents.services.configuration import ConfigService
from cleveragents.services.installation import Installation
from cleveragents.services.profiles import AutomationProfileService
from cleveragents.services.projects import ProjectService


class FoundAction(NamedTuple):
    """An action, and the project's file that it came from, if it did."""

    action: Action
    file: Path | None = None
    trusted: bool = True

    @property
    def origin(self) -> str:
        if self.file:
            return "project" if self.trusted else "project, untrusted"
        return "built in" if self.action.name in BUILT_IN_ACTIONS else "user"


class ActionService:
    """Reusable task templates. A project cannot replace a built-in action, or one of the user's."""

    def __init__(self, installation: Installation) -> None:
        self._table, self._projects = installation.store.actions, ProjectService(installation)
        self._profiles = AutomationProfileService(installation)
        self._config = ConfigService(installation)

    def create(
        self, config: Mapping[str, Any], *, replace: bool = False, source: object = "action"
    ) -> Action:
        """Store an action of the user's own. With `replace`, it may take an existing name."""
        action = files.parse_action(config, source)
        if action.name.startswith("builtin/"):
            raise UsageError("The namespace builtin/ is reserved.", hint="Use local/, for example.")
        if action.automation_profile:
            self._profiles.get_profile(action.automation_profile)
        if not replace and self._table.get(action.name) not in (None, action):
            raise UsageError(
                f"Action {action.name} already exists.",
                hint="Pass `replace` to overwrite it.",
                terminal_hint="Add --replace to overwrite it.",
            )
        self._table.put(action)
        return action

    def get(self, name: str, project: Project | None = None) -> FoundAction:
        """The action with that name, looking last in the project's files."""
        wanted = name.strip().lower()
        if action := BUILT_IN_ACTIONS.get(wanted) or self._table.get(wanted):
            return FoundAction(action)
        every = self.list(project)
        matches = [found for found in every if found.action.name == wanted]
        if len(matches) > 1:
            paths = " and ".join(os.fspath(found.file or "") for found in matches)
            raise UsageError(f"{paths} both define {wanted}.", hint="Rename one of the actions.")
        if not matches:
            raise unknown_name("action", name, (found.action.name for found in every))
        return matches[0]

    def list(self, project: Project | None = None) -> list[FoundAction]:
        """Every action that can be used in the project."""
        shared = map(FoundAction, (*BUILT_IN_ACTIONS.values(), *self._table.list()))
        return [*shared, *(self._in_project(project) if project else ())]

    def delete(self, name: str) -> None:
        """Delete one of the user's actions. Plans that came from it go on."""
        found = self.get(name)
        if found.origin != "user":
            raise UsageError(f"{name} is built in and cannot be deleted.")
        self._table.delete(found.action.name)

    def _in_project(self, project: Project) -> Iterator[FoundAction]:
        root = self._projects.root(project)
        for path, content in project_files.actions(root).items():
            action = files.parse_action(documents.load(content, path), path)
            trusted = self._config.is_trusted(project, path.relative_to(root), content)
            yield FoundAction(action, path, trusted)
