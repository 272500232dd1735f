"""Hand work on a git repository to any coding agent, and choose how much it does unasked."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cleveragents.config.settings import Settings
    from cleveragents.domain.action import Action
    from cleveragents.domain.agent import Strategy
    from cleveragents.domain.errors import (
        CleverAgentsError,
        ConflictError,
        PlanError,
        StaleError,
        UsageError,
    )
    from cleveragents.domain.plan import Plan
    from cleveragents.domain.profile import AutomationLevel, AutomationProfile, Gate
    from cleveragents.domain.state import Phase, ProcessingState
    from cleveragents.services.app import CleverAgents
    from cleveragents.services.lease import Watcher
    from cleveragents.services.plans import PlanLifecycleService
    from cleveragents.services.profiles import AutomationProfileService

__all__ = [
    "Action",
    "AutomationLevel",
    "AutomationProfile",
    "AutomationProfileService",
    "CleverAgents",
    "CleverAgentsError",
    "ConflictError",
    "Gate",
    "Phase",
    "Plan",
    "PlanError",
    "PlanLifecycleService",
    "ProcessingState",
    "Settings",
    "StaleError",
    "Strategy",
    "UsageError",
    "Watcher",
]

_MODULES = (
    *("domain.errors", "config.settings", "domain.profile", "domain.agent", "domain.action"),
    *("domain.state", "domain.plan", "services.app", "services.profiles", "services.lease"),
    "services.plans",
)


def __getattr__(name: str) -> object:
    """Load each name on first use, so that `cleveragents --help` pays for none of them."""
    from importlib import import_module

    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
