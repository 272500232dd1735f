"""Starting a plan, within what its caller may choose."""

import os
from collections.abc import Mapping

from cleveragents.domain.access import Caller
from cleveragents.domain.action import Action
from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.plan import Plan
from cleveragents.domain.project import Project
from cleveragents.services.actions import ActionService, FoundAction
from cleveragents.services.configuration import ConfigService
from cleveragents.services.drafting import Drafter, LimitOptions, PlanOptions
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Ledger
from cleveragents.services.projects import ProjectFolder, ProjectService

ProjectName = str | os.PathLike[str] | None
# Any other option runs a program, spends a key or opens the network, so a new one starts closed.
OPEN_OPTIONS = {"agent", "automation_profile", "automation_level", *LimitOptions.__optional_keys__}


class PlanStarter:
    def __init__(self, installation: Installation, ledger: Ledger) -> None:
        self._ledger, self._drafter = ledger, Drafter(installation)
        self._projects, self._actions = ProjectService(installation), ActionService(installation)
        self._config = ConfigService(installation)

    def from_task(
        self, caller: Caller, task: str, project: ProjectName, options: PlanOptions
    ) -> Plan:
        place = self._locate(caller, project, options)
        with self._projects.current(place.project):
            return self._create(caller, FoundAction(Action("", task)), place, {}, options)

    def from_action(
        self,
        caller: Caller,
        action: str,
        project: ProjectName,
        arguments: Mapping[str, str],
        options: PlanOptions,
    ) -> Plan:
        place = self._locate(caller, project, options)
        with self._projects.current(place.project):
            found = self._actions.get(action, place.project)
            return self._create(caller, found, place, arguments, options)

    def configured_agents(self, project: Project) -> list[str]:
        """The agents that the configuration names, which are those that an approver may choose."""
        config = self._config.for_plan(project).effective.config
        return [name for name in dict.fromkeys([config.core.agent, *config.agents]) if name]

    def _locate(self, caller: Caller, project: ProjectName, options: PlanOptions) -> ProjectFolder:
        caller.require_approver("start a plan")
        if caller.is_admin:
            return self._projects.locate(project)
        for name in sorted(options.keys() - OPEN_OPTIONS):
            caller.require_admin(f"give `{name}`")
        if not isinstance(project, str) or os.path.isabs(project):
            caller.require_admin("give a folder in place of a project's name")
        return ProjectFolder(self._projects.get(str(project)))

    def _create(
        self,
        caller: Caller,
        found: FoundAction,
        place: ProjectFolder,
        arguments: Mapping[str, str],
        options: PlanOptions,
    ) -> Plan:
        if not caller.is_admin:
            self._require_offered(caller, options.get("agent"), place.project, found.action)
            options = options | {"may_loosen": False}
        plan = self._drafter.draft(found, place, arguments, caller.name, options)
        chosen = f"profile {plan.automation_profile}, from the {plan.profile_source} layer"
        created = Event(EventKind.CREATED, caller.name, f"Created with {chosen}")
        return self._ledger.create(plan, created)

    def _require_offered(
        self, caller: Caller, agent: str | None, project: Project, action: Action
    ) -> None:
        if agent is not None and agent not in self.configured_agents(project):
            caller.require_admin("choose an agent that the configuration does not name")
        # An action's profile was chosen for the action's own agent.
        if agent is not None and action.automation_profile:
            caller.require_admin("choose the agent of an action that sets its profile")
