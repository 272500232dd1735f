"""The keys of `config.yaml`, for a user and for a project."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from cleveragents.domain.action import Action
from cleveragents.domain.agent import AgentSpec, Limits
from cleveragents.domain.mcp import McpServer
from cleveragents.domain.network import parse_endpoint
from cleveragents.domain.notification import Occasion
from cleveragents.domain.profile import AutomationProfile
from cleveragents.domain.project import Destination

SandboxMode = Literal["auto", "off"]
SITE_URL = r"^https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?/?$"


class Section(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A part of the file in which an unknown key is an error."""


class Core(Section, frozen=True):
    """How much plans do unasked, and who does the work."""

    automation_profile: str | None = None
    automation_level: str | None = None
    profile_ceiling: str | None = None
    sandbox: SandboxMode = "auto"
    agent: str | None = None


class Channel(Section, frozen=True):
    """Where notifications go: a signed `webhook`, or the Apprise URLs in a variable."""

    webhook: Annotated[str, Meta(pattern=r"^https?://\S+$")] | None = None
    secret_env: str | None = None
    apprise_env: str | None = None
    events: tuple[Occasion, ...] = tuple(Occasion)


class Config(Section, frozen=True):
    """A configuration file."""

    core: Core = field(default_factory=Core)
    checks: tuple[str, ...] = ()
    setup: str | None = None
    setup_network: bool = False
    after_apply: tuple[str, ...] = ()
    apply_to: Destination = Destination.FILES
    recheck: Literal["always", "touched"] = "always"
    protected_paths: tuple[str, ...] = ()
    forbidden_paths: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    network: tuple[str, ...] = ()
    build_folders: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)
    agents: dict[str, AgentSpec] = {}
    mcp_servers: dict[str, McpServer] = {}
    server_url: Annotated[str, Meta(pattern=SITE_URL)] | None = None
    notifications: dict[str, Channel] = {}

    def __post_init__(self) -> None:
        for entry in self.network:
            parse_endpoint(entry)
        for pattern in (*self.protected_paths, *self.forbidden_paths):
            if pattern.lstrip().startswith("!"):
                raise ValueError(f"`{pattern}` would undo other files' rules: list only paths")


def json_schema(kind: str) -> dict[str, Any]:
    """The JSON Schema of a "config", "action" or "profile" file."""
    shape = {"config": Config, "action": Action, "profile": AutomationProfile}[kind]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(shape)}
