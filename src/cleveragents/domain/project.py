"""A project, and the rules that its plans work under."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from cleveragents.domain.profile import AutomationProfile


class Project(Struct, frozen=True, omit_defaults=True):
    """A checkout on one `machine`, or a `branch` of a git remote."""

    name: str
    location: str
    machine: str | None = None
    branch: str | None = None

    @property
    def is_remote(self) -> bool:
        return self.branch is not None

    @property
    def key(self) -> str:
        """What identifies the project, whatever it is called."""
        return f"{self.location}#{self.branch}" if self.branch else self.location


class Destination(StrEnum):
    """Where Apply puts a change."""

    FILES = "files"
    COMMIT = "commit"
    BRANCH = "branch"


class Policy(Struct, frozen=True, omit_defaults=True):
    """The configuration that a plan froze when it was created.

    `network` grants all of it, and `endpoints` are the config's `network` list.
    """

    setup: str | None = None
    setup_network: bool = False
    after_apply: tuple[str, ...] = ()
    apply_to: Destination = Destination.FILES
    recheck: Literal["always", "touched"] = "always"
    protected_paths: tuple[str, ...] = ()
    forbidden_paths: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    build_folders: tuple[str, ...] = ()
    network: bool = False
    endpoints: tuple[str, ...] = ()
    sandbox: Literal["auto", "off"] = "auto"
    ceiling: AutomationProfile | None = None
