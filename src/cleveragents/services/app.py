"""`CleverAgents`: one installation and its services, each built when it is first used."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Self

from cleveragents.config.settings import Settings
from cleveragents.domain.plan import Plan
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Ledger, Transition
from cleveragents.services.projects import ProjectService
from cleveragents.services.queries import PlanQueries
from cleveragents.services.recovery import Recovery
from cleveragents.services.scheduling.scheduler import Scheduler

if TYPE_CHECKING:
    from cleveragents.services.actions import ActionService
    from cleveragents.services.changes import ChangeService
    from cleveragents.services.commands import PlanCommands
    from cleveragents.services.configuration import ConfigService
    from cleveragents.services.history import HistoryService
    from cleveragents.services.housekeeping import Housekeeping
    from cleveragents.services.lease import Watcher
    from cleveragents.services.plans import PlanLifecycleService
    from cleveragents.services.profiles import AutomationProfileService
    from cleveragents.services.runner import Runner
    from cleveragents.services.shown import ShownDigests
    from cleveragents.services.starting import PlanStarter
    from cleveragents.services.tokens import TokenService


def _log_notice(notice: str) -> None:
    import logging

    logging.getLogger("cleveragents").warning(notice)


class CleverAgents:
    """The entry point for programs. One instance may be shared between threads."""

    def __init__(
        self, settings: Settings | None = None, *, on_notice: Callable[[str], None] = _log_notice
    ) -> None:
        self.installation = Installation(settings or Settings(), on_notice)
        self.ledger = Ledger(self.installation.store)
        self.ledger.hooks.append(self._post_notifications)
        self.projects = ProjectService(self.installation)
        self.scheduler = Scheduler(self.installation.store, self.ledger)
        self.recovery = Recovery(self.installation, self.ledger, self.scheduler)
        self.queries = PlanQueries(self.installation, self.ledger, self.recovery)
        self.recovery.sweep()

    def run(self, plan_id: str, watcher: "Watcher | None" = None) -> Plan:
        """Do the plan's work, up to its next closed gate. If it fails, the plan says why."""
        from cleveragents.services.lease import Watcher

        self.recovery.sweep()
        plan = self.runner.run(plan_id, watcher or Watcher())
        self.housekeeping.tidy()
        return plan

    def close(self) -> None:
        """Let go of the database."""
        self.scheduler.heartbeat.stop()
        self.installation.store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _post_notifications(self, transition: Transition) -> None:
        from cleveragents.services.outbox import post

        post(self.installation, transition)

    @cached_property
    def plans(self) -> "PlanLifecycleService":
        from cleveragents.services.plans import PlanLifecycleService

        parts = (self.queries, self.starter, self.commands, self.scheduler, self.runner)
        return PlanLifecycleService(self.installation, *parts)

    @cached_property
    def starter(self) -> "PlanStarter":
        from cleveragents.services.starting import PlanStarter

        return PlanStarter(self.installation, self.ledger)

    @cached_property
    def commands(self) -> "PlanCommands":
        from cleveragents.services.commands import PlanCommands

        return PlanCommands(self.installation, self.ledger, self.queries)

    @cached_property
    def runner(self) -> "Runner":
        from cleveragents.services.runner import Runner

        return Runner(self.installation, self.ledger, self.scheduler)

    @cached_property
    def profiles(self) -> "AutomationProfileService":
        from cleveragents.services.profiles import AutomationProfileService

        return AutomationProfileService(self.installation)

    @cached_property
    def config(self) -> "ConfigService":
        from cleveragents.services.configuration import ConfigService

        return ConfigService(self.installation)

    @cached_property
    def actions(self) -> "ActionService":
        from cleveragents.services.actions import ActionService

        return ActionService(self.installation)

    @cached_property
    def changes(self) -> "ChangeService":
        from cleveragents.services.changes import ChangeService

        return ChangeService(self.installation)

    @cached_property
    def history(self) -> "HistoryService":
        from cleveragents.services.history import HistoryService

        return HistoryService(self.installation.store)

    @cached_property
    def shown(self) -> "ShownDigests":
        from cleveragents.services.shown import ShownDigests

        return ShownDigests(self.installation)

    @cached_property
    def tokens(self) -> "TokenService":
        from cleveragents.services.tokens import TokenService

        return TokenService(self.installation)

    @cached_property
    def housekeeping(self) -> "Housekeeping":
        from cleveragents.services.housekeeping import Housekeeping

        return Housekeeping(self.installation, self.ledger)
