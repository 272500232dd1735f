"""Everything that the server lets a caller change, each with the role that it takes."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Unpack

from cleveragents.domain.access import Caller
from cleveragents.domain.agent import Strategy
from cleveragents.domain.errors import UsageError
from cleveragents.domain.plan import Plan, Selection
from cleveragents.domain.profile import AutomationProfile
from cleveragents.domain.project import Destination, Project
from cleveragents.services.drafting import LimitOptions, PlanOptions

if TYPE_CHECKING:
    from cleveragents.services.app import CleverAgents

# Any other option runs a program, spends a key or opens the network, so a new one starts closed.
OPEN_OPTIONS = {"agent", "automation_profile", "automation_level", *LimitOptions.__optional_keys__}


class Desk:
    """The services as one caller may use them. The log names that caller."""

    def __init__(self, app: "CleverAgents", caller: Caller) -> None:
        self.app, self.caller = app, caller
        self._plans, self._name = app.plans, caller.name

    def start(
        self,
        project: str,
        task: str | None,
        action: str | None,
        arguments: Mapping[str, str],
        options: PlanOptions,
    ) -> Plan:
        """Queue a task or an action, on a named project or, for an admin, an absolute folder."""
        self.caller.require_approver("start a plan")
        for name in sorted(options.keys() - OPEN_OPTIONS):
            self.caller.require_admin(f"give `{name}`")
        if PurePath(project).is_absolute():
            self.caller.require_admin("give a folder in place of a project's name")
        else:
            self._require_offered(options.get("agent"), self.app.projects.get(project), action)
        options = options | {"may_loosen": self.caller.is_admin}
        if action is not None and task is None:
            return self._plans.use_action(action, project, arguments, by=self._name, **options)
        if task is not None and action is None and not arguments:
            return self._plans.create_plan(task, project, by=self._name, **options)
        raise UsageError("Give either a `task`, or an `action` with its `arguments`.")

    def agents(self, project: Project) -> list[str]:
        """The agents that the configuration names, which are those that an approver may choose."""
        config = self.app.config.for_plan(project).effective.config
        return [name for name in dict.fromkeys([config.core.agent, *config.agents]) if name]

    def approve(self, plan_id: str, digest: str, selection: Selection, *, always: bool) -> Plan:
        self.caller.require_approver("approve")
        if selection.skip_checks:
            self.caller.require_admin("skip the checks")
        if always:
            self.caller.require_admin("open a gate for the rest of a plan")
        configured = self._plans.get_plan(plan_id).policy.apply_to
        if selection.to not in (None, configured, Destination.BRANCH):
            self.caller.require_admin(f"apply to {selection.to} in place of {configured}")
        return self._plans.approve_plan(
            plan_id, selection=selection, always=always, digest=digest, by=self._name
        )

    def reject(self, plan_id: str, digest: str, reason: str) -> Plan:
        self.caller.require_approver("reject")
        return self._plans.reject_plan(plan_id, reason, digest=digest, by=self._name)

    def deny(self, plan_id: str, digest: str, reason: str) -> Plan:
        self.caller.require_approver("deny a step")
        return self._plans.deny_step(plan_id, reason, digest=digest, by=self._name)

    def revise(self, plan_id: str, digest: str, feedback: str) -> Plan:
        self.caller.require_approver("revise")
        return self._plans.revise_plan(plan_id, feedback, digest=digest, by=self._name)

    def edit_strategy(self, plan_id: str, digest: str, strategy: Strategy) -> Plan:
        self.caller.require_approver("edit a strategy")
        if self._plans.get_plan(plan_id).agent.is_command:
            self.caller.require_admin("edit a strategy that is a command")
        return self._plans.edit_strategy(plan_id, strategy, digest=digest, by=self._name)

    def retry(self, plan_id: str, *, fresh: bool, **limits: Unpack[LimitOptions]) -> Plan:
        self.caller.require_approver("retry")
        return self._plans.retry_plan(
            plan_id, fresh=fresh, by=self._name, may_loosen=self.caller.is_admin, **limits
        )

    def revert(self, plan_id: str) -> Plan:
        self.caller.require_approver("revert")
        return self._plans.revert_plan(plan_id, by=self._name)

    def cancel(self, plan_id: str) -> Plan:
        self.caller.require_approver("cancel")
        return self._plans.cancel_plan(plan_id, by=self._name)

    def pause(self, plan_id: str) -> Plan:
        self.caller.require_approver("pause")
        return self._plans.pause_plan(plan_id, by=self._name)

    def resume(self, plan_id: str, profile: str | None) -> Plan:
        self.caller.require_approver("resume")
        return self._plans.resume_plan(
            plan_id, automation_profile=profile, by=self._name, may_loosen=self.caller.is_admin
        )

    def set_automation(self, plan_id: str, profile: str) -> Plan:
        self.caller.require_approver("change a plan's profile")
        return self._plans.set_plan_automation_level(
            plan_id, profile, by=self._name, may_loosen=self.caller.is_admin
        )

    def create_profile(self, config: Mapping[str, Any]) -> AutomationProfile:
        self.caller.require_admin("create a profile")
        return self.app.profiles.create_profile(config)

    def update_profile(self, name: str, config: Mapping[str, Any]) -> AutomationProfile:
        self.caller.require_admin("change a profile")
        return self.app.profiles.update_profile(name, config)

    def delete_profile(self, name: str) -> None:
        self.caller.require_admin("delete a profile")
        self.app.profiles.delete_profile(name)

    def _require_offered(self, agent: str | None, project: Project, action: str | None) -> None:
        if agent is None:
            return
        if agent not in self.agents(project):
            self.caller.require_admin("choose an agent that the configuration does not name")
        # An action's profile was chosen for the action's own agent.
        if action and self.app.actions.get(action, project).action.automation_profile:
            self.caller.require_admin("choose the agent of an action that sets its profile")
