"""`CleverAgents`: one installation and its services, each built when it is first used."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Self

from cleveragents.config.settings import Settings
from cleveragents.domain.plan import Plan
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Ledger, Transition
from cleveragents.services.projects import ProjectService
from cleveragents.services.running.recovery import Recovery
from cleveragents.services.team.dispatch import Dispatch

if TYPE_CHECKING:
    from cleveragents.services.actions import ActionService
    from cleveragents.services.changes import ChangeService
    from cleveragents.services.configuration import ConfigService
    from cleveragents.services.gatekeeper import Gatekeeper
    from cleveragents.services.history import HistoryService
    from cleveragents.services.housekeeping import Housekeeping
    from cleveragents.services.landing.lander import Lander
    from cleveragents.services.plans import PlanLifecycleService
    from cleveragents.services.profiles import AutomationProfileService
    from cleveragents.services.running.lease import Watcher
    from cleveragents.services.running.runner import Runner
    from cleveragents.services.running.workbench import Workbench
    from cleveragents.services.team.tokens import TokenService


def _log_notice(notice: str) -> None:
    import logging

    logging.getLogger("cleveragents").warning(notice)


class CleverAgents:
    """The entry point for programs. One instance may be shared between threads."""

    def __init__(
        self, settings: Settings | None = None, *, on_notice: Callable[[str], None] = _log_notice
    ) -> None:
        self.installation = Installation(settings or Settings(), on_notice)
        self.store = self.installation.store
        self.ledger = Ledger(self.store)
        self.ledger.hooks.append(self._post_news)
        self.projects = ProjectService(self.installation)
        self.dispatch = Dispatch(self.store, self.ledger)
        self.recovery = Recovery(self.installation, self.ledger, self.dispatch, lambda: self.lander)
        self.recovery.sweep()

    def run(self, plan_id: str, watcher: "Watcher | None" = None) -> Plan:
        """Do the plan's work, up to its next closed gate. If it fails, the plan says why."""
        from cleveragents.services.running.lease import Watcher

        self.recovery.sweep()
        plan = self.runner.run(plan_id, watcher or Watcher())
        self.housekeeping.tidy()
        return plan

    def close(self) -> None:
        """Let go of the database."""
        self.dispatch.heartbeat.stop()
        self.store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _post_news(self, transition: Transition) -> None:
        from cleveragents.services.team.notifications import post

        post(self.installation, transition)

    @cached_property
    def plans(self) -> "PlanLifecycleService":
        from cleveragents.services.plans import PlanLifecycleService

        return PlanLifecycleService(self)

    @cached_property
    def profiles(self) -> "AutomationProfileService":
        from cleveragents.services.profiles import AutomationProfileService

        return AutomationProfileService(self.installation)

    @cached_property
    def config(self) -> "ConfigService":
        from cleveragents.services.configuration import ConfigService

        return ConfigService(self.installation, self.projects, self.profiles)

    @cached_property
    def actions(self) -> "ActionService":
        from cleveragents.services.actions import ActionService

        return ActionService(self.installation, self.projects, self.profiles, self.config)

    @cached_property
    def changes(self) -> "ChangeService":
        from cleveragents.services.changes import ChangeService

        return ChangeService(self.store, self.projects)

    @cached_property
    def history(self) -> "HistoryService":
        from cleveragents.services.history import HistoryService

        return HistoryService(self.store)

    @cached_property
    def tokens(self) -> "TokenService":
        from cleveragents.services.team.tokens import TokenService

        return TokenService(self.installation)

    @cached_property
    def housekeeping(self) -> "Housekeeping":
        from cleveragents.services.housekeeping import Housekeeping

        return Housekeeping(self.store, self.ledger, self.projects, self.workbench.pool)

    @cached_property
    def gatekeeper(self) -> "Gatekeeper":
        from cleveragents.services.gatekeeper import Gatekeeper

        return Gatekeeper(self.installation, self.profiles)

    @cached_property
    def workbench(self) -> "Workbench":
        from cleveragents.services.running.workbench import Workbench

        return Workbench(self.installation, self.projects)

    @cached_property
    def lander(self) -> "Lander":
        from cleveragents.services.landing.lander import Lander

        parts = (self.projects, self.gatekeeper, self.workbench)
        return Lander(self.store, self.ledger, *parts, self.recovery.sweep, self.dispatch.requeue)

    @cached_property
    def runner(self) -> "Runner":
        from cleveragents.services.running.runner import Runner

        return Runner(self.store, self.ledger, self.gatekeeper, self.workbench, self.lander)
