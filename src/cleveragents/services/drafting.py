"""Making a new plan: settling its agent, profile, checks and limits, which it then keeps."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import msgspec

from cleveragents.config.documents import convert
from cleveragents.config.files import PROJECT_CONFIG, ConfigFile
from cleveragents.config.schema import Config
from cleveragents.domain.access import require_no_higher, require_no_looser
from cleveragents.domain.action import Action
from cleveragents.domain.agent import AgentKind, AgentSpec, Limits, Strategy
from cleveragents.domain.errors import UsageError
from cleveragents.domain.plan import Controls, Plan, Request
from cleveragents.domain.profile import AutomationProfile, Autonomy, ProfileSource
from cleveragents.domain.project import Destination, Policy
from cleveragents.domain.revision import Check
from cleveragents.domain.state import Phase, Queued
from cleveragents.services.actions import FoundAction
from cleveragents.services.configuration import ConfigService, ProjectConfig, untrusted
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import ID_LENGTH
from cleveragents.services.profiles import AutomationProfileService, Layer
from cleveragents.services.projects import ProjectFolder, ProjectService

# A task reaches a command in one environment variable, which Linux limits to 128 KiB.
MAX_TEXT_BYTES = 100_000
AGENT_OPTIONS = ("command", "agent", "model")


class LimitOptions(TypedDict, total=False):
    """Limits that replace the configured ones."""

    timeout_seconds: float | None
    max_cost_usd: float | None
    max_tokens: int | None
    max_steps: int | None
    max_change_mb: int | None


class PlanOptions(LimitOptions, total=False):
    """What a caller may choose for a new plan. `checks` add to the project's and the action's.

    With `may_loosen` false, a profile or a limit beyond what the other layers choose is refused.
    """

    command: str | None
    agent: str | None
    model: str | None
    base_url: str | None
    api_key_env: str | None
    automation_profile: str | None
    automation_level: str | None
    checks: Sequence[str]
    network: bool
    may_loosen: bool


class Drafter:
    def __init__(self, installation: Installation) -> None:
        self._projects, self._config = ProjectService(installation), ConfigService(installation)
        self._profiles = AutomationProfileService(installation)
        self._owners = installation.store.owners

    def draft(
        self,
        found: FoundAction,
        place: ProjectFolder,
        arguments: Mapping[str, str],
        author: str,
        options: PlanOptions,
    ) -> Plan:
        if unknown := options.keys() - PlanOptions.__optional_keys__:
            raise UsageError(f"A plan has no option {min(unknown)!r}.")
        action, options = found.action, convert(options, PlanOptions, "Options")
        risky = [key for key in (*AGENT_OPTIONS, "base_url", "checks") if getattr(action, key)]
        # A default becomes a variable in a command's environment, as `https_proxy` would.
        risky += [
            f"arguments.{name}.default" for name, arg in action.arguments.items() if arg.default
        ]
        if found.file and not found.trusted:
            if risky:
                raise untrusted(place.project, found.file, risky)
            self._config.require_action_unchanged(place.project, found.file)
        config = self._config.for_plan(place.project)
        values = action.bind(
            {name: require_text(name, text, empty=True) for name, text in arguments.items()}
        )
        checks = [(command, ".") for command in (*config.effective.config.checks, *action.checks)]
        checks += [(command, place.folder) for command in options.get("checks", ())]
        policy = self._policy(config, network=options.get("network", False))
        branch = None
        if place.project.is_remote and policy.apply_to is Destination.FILES:
            policy = msgspec.structs.replace(policy, apply_to=Destination.COMMIT)
        elif policy.apply_to is Destination.COMMIT:
            self._projects.checkout(place.project).require_no_operation()
            branch = self._projects.current_branch(place.project)
        autonomy = self._autonomy(found, config, options, policy.ceiling)
        limits = with_limits(config.effective.config.limits, options)
        if not options.get("may_loosen", True):
            unasked = self._autonomy(found, config, {}, policy.ceiling)
            require_no_looser(autonomy.profile, unasked.profile)
            require_no_higher(limits, config.effective.config.limits)
        now = time.time()
        request = Request(
            project=place.project,
            folder=place.folder,
            branch=branch,
            task=require_text("task", action.task_with(values)),
            action=action.name or None,
            arguments=values,
            agent=_agent(action, options, config.effective),
            author=author,
            created_at=now,
            policy=policy,
            checks=tuple(
                Check(require_text("check", text), at) for text, at in dict.fromkeys(checks)
            ),
        )
        self._require_key(request)
        return Plan(
            id=os.urandom(ID_LENGTH // 2).hex(),
            request=request,
            state=Queued(Phase.STRATEGIZE),
            controls=Controls(autonomy, limits),
            updated_at=now,
        )

    def _require_key(self, request: Request) -> None:
        """A plan that may run on another machine takes its key from there."""
        project = request.project
        if request.agent.model and not project.is_remote and self._owners.can_run(project):
            from cleveragents.services import agents

            agents.require_key(request.agent)

    def _autonomy(
        self,
        found: FoundAction,
        config: ProjectConfig,
        options: PlanOptions,
        ceiling: AutomationProfile | None,
    ) -> Autonomy:
        core = config.file.config.core
        return self._profiles.choose(
            Layer(
                ProfileSource.PLAN,
                one_profile(options.get("automation_profile"), options.get("automation_level")),
            ),
            Layer(
                ProfileSource.ACTION,
                found.action.automation_profile,
                None if found.trusted else str(found.file),
            ),
            Layer(
                ProfileSource.PROJECT,
                core.automation_profile or core.automation_level,
                None if config.trusted else str(PROJECT_CONFIG),
            ),
            ceiling=ceiling,
        )

    def _policy(self, config: ProjectConfig, *, network: bool) -> Policy:
        own, effective = config.file.config.core, config.effective.config
        shared = {
            name: getattr(effective, name)
            for name in Policy.__struct_fields__
            if name in Config.__struct_fields__
        }
        shared |= {"network": network, "endpoints": effective.network}
        ceiling = self._profiles.get_profile(own.profile_ceiling) if own.profile_ceiling else None
        if patterns := (*effective.protected_paths, *effective.forbidden_paths):
            from cleveragents.domain.review_rules import matching

            matching([], patterns)  # A bad pattern is better found before the work than after.
        return Policy(**shared, sandbox=own.sandbox, ceiling=ceiling)


def one_profile(profile: str | None, level: str | None) -> str | None:
    if profile and level:
        raise UsageError("Both a profile and a level were given.", hint="Give one of them.")
    return profile or level


def with_limits(limits: Limits, options: Mapping[str, Any]) -> Limits:
    names = LimitOptions.__optional_keys__
    given = {name: value for name in names if (value := options.get(name)) is not None}
    return convert(msgspec.structs.asdict(limits) | given, Limits, "Limits") if given else limits


def require_strategy(strategy: Strategy) -> Strategy:
    """A struct's constructor checks no types, and what is stored must be readable again."""
    return convert(msgspec.to_builtins(strategy), Strategy, "Strategy")


def require_text(what: str, text: str, *, empty: bool = False) -> str:
    """Text that can be stored, and passed to a program."""
    if not isinstance(text, str):
        raise UsageError(f"The {what} must be text, not {type(text).__name__}.")
    encoded = text.encode(errors="replace")
    if not empty and not text.strip():
        raise UsageError(f"The {what} is empty.", hint="Give it some text.")
    if "\0" in text or encoded.decode() != text:
        raise UsageError(f"The {what} has a NUL, or bytes that are not UTF-8.", hint="Remove them.")
    if len(encoded) > MAX_TEXT_BYTES:
        raise UsageError(
            f"The {what} is over the limit of {MAX_TEXT_BYTES:,} bytes.",
            hint="Put the details in a file of the project, and name that file.",
        )
    return text


def _agent(action: Action, options: PlanOptions, file: ConfigFile) -> AgentSpec:
    given = {key: value for key in AGENT_OPTIONS if (value := options.get(key)) is not None}
    if "command" in given and len(given) > 1:
        raise UsageError("Give only one of a command and an agent or model.")
    base_url = options.get("base_url") or (None if given else action.base_url)
    given = given or {key: value for key in AGENT_OPTIONS if (value := getattr(action, key))}
    chosen = {key: require_text(key, str(value)) for key, value in given.items()}
    if chosen and "agent" not in chosen:
        spec = AgentSpec(command=chosen.get("command"), model=chosen.get("model"))
    else:
        from cleveragents.services import agents

        if not (name := chosen.get("agent") or file.config.core.agent):
            raise agents.no_agent(file.config)
        spec = agents.named_agent(name, file)
        agents.require_installed(spec)
        if "model" in chosen:
            spec = agents.with_model(spec, chosen["model"])
    if not base_url and not options.get("api_key_env"):
        return spec
    if spec.kind is not AgentKind.MODEL:
        raise UsageError("A base URL and a key's variable go with a model.", hint="Name the model.")
    # A key that was configured for one server is never sent to another.
    return msgspec.structs.replace(
        spec, base_url=base_url or spec.base_url, api_key_env=options.get("api_key_env")
    )
