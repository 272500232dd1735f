"""What every service shares: the settings, the database and the user's configuration."""

import os
import pwd
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cleveragents.config.settings import Settings
from cleveragents.domain.access import Caller, Role
from cleveragents.store.store import Store

if TYPE_CHECKING:
    from cleveragents.config.files import ConfigFile
    from cleveragents.config.schema import Core


class Installation:
    def __init__(self, settings: Settings, notice: Callable[[str], None]) -> None:
        self.settings, self.notice = settings, notice
        self.folder, self.config_path = settings.state_folder, settings.config_file
        self.store = Store(self.folder, settings.database)

    @cached_property
    def person(self) -> str:
        """The name under which the log records what this process's user does."""
        try:
            return os.environ.get("USER") or pwd.getpwuid(os.getuid()).pw_name
        except KeyError:
            return f"user {os.getuid()}"

    @property
    def database_description(self) -> str:
        return self.store.database.description

    @property
    def caller(self) -> Caller:
        """This process's user. Whoever can open the database may do anything."""
        return Caller(self.person, Role.ADMIN)

    def user_config(self) -> "ConfigFile":
        """The file as it is now, so that a running server heeds a new ceiling."""
        from cleveragents.config.files import read_config

        return read_config(self.config_path)

    def core(self) -> "Core":
        """The user's `core` section, with the settings and the environment laid over it."""
        return replace(self.user_config().config.core, **self.settings.core_overrides())
