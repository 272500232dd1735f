"""Finding, choosing and storing automation profiles."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from cleveragents.config.documents import convert
from cleveragents.config.settings import PROFILE_VARIABLE
from cleveragents.domain.action import require_namespaced
from cleveragents.domain.errors import NotFoundError, StaleError, UsageError, unknown_name
from cleveragents.domain.profile import (
    BUILT_IN,
    LEVELS,
    MANUAL,
    AutomationProfile,
    Autonomy,
    ProfileSource,
    canonical_name,
    tighten,
)
from cleveragents.services.installation import Installation


class Layer(NamedTuple):
    """One layer's choice of profile. `untrusted_file` is set if it came from such a file."""

    source: ProfileSource
    name: str | None
    untrusted_file: str | None = None


class AutomationProfileService:
    """The eight built-in profiles, the custom ones, and the precedence between layers."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._table = installation.store.profiles

    def resolve_profile(
        self,
        plan_profile: str | None = None,
        action_profile: str | None = None,
        project_profile: str | None = None,
    ) -> AutomationProfile:
        """The first of the three that is set, or else the global default, within the ceiling."""
        names = (plan_profile, action_profile, project_profile)
        return self.choose(*map(Layer, ProfileSource, names)).profile

    def get_profile(self, name: str) -> AutomationProfile:
        """A built-in or custom profile. Letter case and `-` or `_` do not matter."""
        wanted = canonical_name(name)
        if profile := BUILT_IN.get(wanted) or self._table.get_by_name(wanted):
            return profile
        raise unknown_name("profile", name, (profile.name for profile in self.list_profiles()))

    def list_profiles(self) -> list[AutomationProfile]:
        """The built-in profiles from strictest to loosest, then the custom ones by name."""
        return [*BUILT_IN.values(), *self._table.list()]

    def map_legacy_level(self, level: str) -> str:
        """The name of the built-in profile that a level stands for."""
        if (name := canonical_name(level)) in BUILT_IN:
            return name
        raise unknown_name("automation level", level, (name.replace("-", "_") for name in LEVELS))

    def resolve_legacy_level(self, level: str) -> AutomationProfile:
        """The built-in profile that a level stands for."""
        return BUILT_IN[self.map_legacy_level(level)]

    def create_profile(
        self, config: Mapping[str, Any], *, source: object = "profile"
    ) -> AutomationProfile:
        """Store a custom profile. It starts from the one that it `extends`, or from `manual`."""
        profile = self._build({**config, "schema_version": 1}, source)
        if not self._table.upsert(profile):
            raise UsageError(
                f"Profile {profile.name} already exists.",
                hint="Change it with `cleveragents profile update`.",
            )
        return profile

    def update_profile(
        self, name: str, config: Mapping[str, Any], *, source: object = "profile"
    ) -> AutomationProfile:
        """Replace a custom profile. Refused if `config` has a `schema_version` that is not current.

        Plans keep the thresholds that they were created with.
        """
        stored = self._custom(name)
        defaults = {"name": stored.name, "schema_version": stored.schema_version}
        given = self._build({**defaults, **config}, source)
        if given.name != stored.name:
            raise UsageError(f"{source} describes {given.name}, not {stored.name}.")
        profile = msgspec.structs.replace(given, schema_version=given.schema_version + 1)
        if not self._table.upsert(profile):
            raise StaleError(
                f"Profile {profile.name} is no longer at schema_version {given.schema_version}. "
                "It was not changed.",
                hint=f"Start again from `cleveragents profile show {profile.name}`.",
            )
        return profile

    def delete_profile(self, name: str) -> None:
        """Delete a custom profile. Plans that use it go on as they are."""
        profile, core = self._custom(name), self._installation.core()
        for key in ("automation_profile", "profile_ceiling"):
            if canonical_name(getattr(core, key) or "") == profile.name:
                raise UsageError(f"core.{key} names {profile.name}.", hint="Change that key first.")
        self._table.delete(profile.name)

    def choose(self, *layers: Layer, ceiling: AutomationProfile | None = None) -> Autonomy:
        """Settle the layers, given from the highest precedence down, over the global default."""
        chosen = [layer for layer in layers if layer.name]
        winner = next((layer for layer in chosen if not layer.untrusted_file), None)
        if winner and winner.name:
            autonomy = Autonomy.of(self.get_profile(winner.name), winner.source)
            chosen = chosen[: chosen.index(winner)]
        else:
            autonomy = self._global()
        for layer in reversed(chosen):
            autonomy = self._only_tightened(autonomy, layer)
        return self.capped(autonomy, ceiling)

    def capped(self, autonomy: Autonomy, project_ceiling: AutomationProfile | None) -> Autonomy:
        """Within the user's ceiling as it is now, and the project's."""
        return autonomy.capped(self.ceiling(), project_ceiling)

    def ceiling(self) -> AutomationProfile | None:
        name = self._installation.core().profile_ceiling
        return self.get_profile(name) if name else None

    def _global(self) -> Autonomy:
        core = self._installation.core()
        key, variable = core.automation_profile, os.environ.get(PROFILE_VARIABLE, "").strip()
        name = key or variable
        profile = self.get_profile(name) if name else self._level(core.automation_level)
        bound = self.get_profile(variable) if variable else None
        return Autonomy.of(profile, ProfileSource.GLOBAL).within(bound, PROFILE_VARIABLE)

    def _level(self, level: str | None) -> AutomationProfile:
        try:
            return self.resolve_legacy_level(level) if level else MANUAL
        except NotFoundError as error:
            self._installation.notice(f"{error} Using manual.")
            return MANUAL

    def _only_tightened(self, below: Autonomy, layer: Layer) -> Autonomy:
        wanted = self.get_profile(layer.name or "")
        if not wanted.looser_than(below.profile):
            return Autonomy.of(wanted, layer.source)
        self._installation.notice(
            f"{layer.untrusted_file} asks for the {wanted.name} profile, but is not trusted, so "
            f"this plan uses {tighten(below.profile, wanted).name}. "
            "Read the file, then run `cleveragents trust`."
        )
        return below.within(wanted, f"the untrusted {layer.untrusted_file}")

    def _custom(self, name: str) -> AutomationProfile:
        profile = self.get_profile(name)
        if profile.built_in:
            raise UsageError(
                f"{profile.name} is built in and cannot be changed.",
                hint=f"Create a profile of your own that says `extends: {profile.name}`.",
            )
        return profile

    def _build(self, config: Mapping[str, Any], source: object) -> AutomationProfile:
        given = convert(config, AutomationProfile, source)
        base = self.get_profile(given.extends) if given.extends else MANUAL
        own = {key: getattr(given, key) for key in (*config, "description", "extends")}
        name = require_namespaced("profile", canonical_name(given.name))
        return msgspec.structs.replace(base, **(own | {"name": name}))
