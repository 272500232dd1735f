"""What works on this machine, and the remedy for what does not."""

import re
import tempfile
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cleveragents.agents.presets import INSTALL_HINTS
from cleveragents.config.settings import Settings
from cleveragents.domain.errors import CleverAgentsError
from cleveragents.domain.revision import Check
from cleveragents.sandbox.probe import Choice, choose_backend
from cleveragents.services import agents
from cleveragents.services.app import CleverAgents
from cleveragents.workspace.git import Git

OLDEST_GIT = (2, 39)


class Finding(Struct, frozen=True):
    """Only a "broken" part stops every plan."""

    part: str
    state: Literal["ok", "lacking", "broken"]
    detail: str
    remedy: str | None = None


SWITCHED_OFF = Finding(
    "sandbox",
    "lacking",
    "switched off, so every command runs unconfined",
    "Unset CLEVERAGENTS_SANDBOX, or run `cleveragents config set core.sandbox auto`.",
)


def examine(settings: Settings) -> list[Finding]:
    try:
        app = CleverAgents(settings)
    except CleverAgentsError as error:
        sandbox = _sandbox(choose_backend(Path(tempfile.gettempdir())))
        return [*_machine(sandbox), Finding("database", "broken", error.message, error.hint)]
    with app:
        config = _config(app)
        is_off = config.state == "ok" and app.installation.core().sandbox == "off"
        database = Finding("database", "ok", app.installation.database_description)
        sandbox = SWITCHED_OFF if is_off else _sandbox(choose_backend(app.installation.folder))
        return [*_machine(sandbox), database, config]


def about_checks(results: list[Check]) -> list[Finding]:
    none = Finding("checks", "lacking", "the project has none", "Run `cleveragents init`.")
    return [
        Finding("checks", "ok", check.command)
        if check.passed
        else Finding("checks", "broken", f"{check.command}\n{check.output}", check.advice)
        for check in results
    ] or [none]


def _machine(sandbox: Finding) -> list[Finding]:
    return [_git(), sandbox, _keys(), *_agents()]


def _git() -> Finding:
    remedy = "Install git {}.{} or later.".format(*OLDEST_GIT)
    try:
        version = Git(Path("/")).line("version").removeprefix("git ")
    except CleverAgentsError as error:
        return Finding("git", "broken", error.message, remedy)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        return Finding("git", "broken", version, remedy)
    return Finding("git", "ok", version)


def _sandbox(choice: Choice) -> Finding:
    if not (backend := choice.backend):
        detail = (
            f"{choice.problem}, so your commands run unconfined and each of a model's asks first"
        )
        return Finding("sandbox", "lacking", detail, choice.remedy)
    detail = f"{backend.name} ran a command, and refused what was forbidden"
    if not backend.has_overlays:
        detail += ". It has no overlays, so packages are copied and large builds start cold"
    return Finding("sandbox", "ok", ". ".join((detail, *choice.problems)), choice.remedy)


def _keys() -> Finding:
    if names := agents.keys_present():
        return Finding("keys", "ok", f"set: {', '.join(names)}")
    remedy = "For --model, set ANTHROPIC_API_KEY or OPENAI_API_KEY, or give a local --base-url."
    return Finding("keys", "lacking", "no provider's key is set", remedy)


def _agents() -> list[Finding]:
    installed = agents.installed_presets()
    return [
        Finding(name, "ok", "installed")
        if name in installed
        else Finding(name, "lacking", "not installed", hint)
        for name, hint in INSTALL_HINTS.items()
    ]


def _config(app: CleverAgents) -> Finding:
    try:
        profile = app.profiles.resolve_profile()
        if project := app.projects.here():
            app.config.for_plan(project)
    except CleverAgentsError as error:
        return Finding("config", "broken", error.message, error.hint)
    path = app.installation.config_path
    where = str(path) if path.exists() else f"none yet at {path}"
    return Finding("config", "ok", f"{where}, default profile {profile.name}")
