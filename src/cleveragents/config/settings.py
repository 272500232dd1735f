"""Settings of one installation: given in code, or else read from the environment and the config."""

import os
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cleveragents.domain.errors import UsageError

PROFILE_VARIABLE = "CLEVERAGENTS_AUTOMATION_PROFILE"


class Settings(Struct, frozen=True, kw_only=True):
    """Each field that is set stands in for a variable or for a key of the user's config."""

    home: Path | str | None = None
    database_url: str | None = None
    default_automation_profile: str | None = None
    default_automation_level: str | None = None
    profile_ceiling: str | None = None
    sandbox: Literal["auto", "off"] | None = None

    @property
    def state_folder(self) -> Path:
        return self._folder("XDG_STATE_HOME", ".local/state")

    @property
    def config_file(self) -> Path:
        return self._folder("XDG_CONFIG_HOME", ".config") / "config.yaml"

    @property
    def database(self) -> str | None:
        return self.database_url or os.environ.get("CLEVERAGENTS_DATABASE_URL") or None

    def core_overrides(self) -> dict[str, str]:
        """The keys of the `core` section that these settings and the environment replace."""
        sandbox = self.sandbox or os.environ.get("CLEVERAGENTS_SANDBOX", "").strip().lower()
        if sandbox not in ("", "auto", "off"):
            raise UsageError(f"CLEVERAGENTS_SANDBOX is {sandbox!r}.", hint="Use auto or off.")
        given = {"sandbox": sandbox, "profile_ceiling": self.profile_ceiling}
        overrides = {key: value for key, value in given.items() if value}
        if self.default_automation_profile or self.default_automation_level:
            overrides["automation_profile"] = self.default_automation_profile or ""
            overrides["automation_level"] = self.default_automation_level or ""
        return overrides

    def _folder(self, variable: str, in_home: str) -> Path:
        if home := self.home or os.environ.get("CLEVERAGENTS_HOME"):
            return Path(home).expanduser().resolve()
        return Path(os.environ.get(variable) or Path.home() / in_home, "cleveragents").resolve()
