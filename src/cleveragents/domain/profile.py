"""Automation profiles: one threshold for each gate."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

Threshold = Annotated[float, Meta(ge=0, le=1)]


class Gate(StrEnum):
    """A point where the profile lets a plan pass or makes it wait."""

    CREATE_TOOL = "create_tool"
    SELECT_TOOL = "select_tool"
    EDIT_FILE = "edit_file"
    RUN_COMMAND = "run_command"
    USE_NETWORK = "use_network"
    REPAIR = "repair"
    REVERT = "revert"


class AutomationLevel(StrEnum):
    """What a profile's two phase thresholds amount to."""

    MANUAL = "manual"
    REVIEW_BEFORE_APPLY = "review_before_apply"
    FULL_AUTOMATION = "full_automation"


class AutomationProfile(Struct, frozen=True, forbid_unknown_fields=True):
    """A threshold of 0 passes, 1 asks, and one in between passes on enough confidence."""

    name: str
    create_tool: Threshold = 1.0
    select_tool: Threshold = 1.0
    edit_file: Threshold = 1.0
    run_command: Threshold = 1.0
    use_network: Threshold = 1.0
    repair: Threshold = 1.0
    revert: Threshold = 1.0
    description: Annotated[str, Meta(max_length=500)] = ""
    unattended: bool = False
    approvers: Annotated[int, Meta(ge=1, le=20)] = 1
    author_may_approve: bool = True
    extends: str | None = None
    schema_version: int = 1

    def threshold(self, gate: Gate) -> float:
        value: float = getattr(self, gate)
        return value

    @property
    def level(self) -> AutomationLevel:
        if self.create_tool == 1:
            return AutomationLevel.MANUAL
        if self.select_tool == 1:
            return AutomationLevel.REVIEW_BEFORE_APPLY
        return AutomationLevel.FULL_AUTOMATION

    @property
    def built_in(self) -> bool:
        return self.name in BUILT_IN

    def looser_than(self, other: "AutomationProfile") -> bool:
        """Whether this profile lets anything through that `other` would not."""
        return (
            any(self.threshold(gate) < other.threshold(gate) for gate in Gate)
            or self.approvers < other.approvers
            or self.author_may_approve > other.author_may_approve
        )


def _built_in(name: str, thresholds: tuple[float, ...], description: str) -> AutomationProfile:
    gates = {gate.value: float(value) for gate, value in zip(Gate, thresholds, strict=True)}
    return replace(
        AutomationProfile(name), description=description, unattended=name == "ci", **gates
    )


BUILT_IN = {
    profile.name: profile
    for profile in (
        _built_in("manual", (1, 1, 1, 1, 1, 1, 1), "Asks at every gate"),
        _built_in("supervised", (1, 1, 0, 1, 1, 1, 1), "Edits freely, asks about the rest"),
        _built_in("cautious", (0.7, 1, 0, 0.7, 1, 1, 1), "Asks less as the record grows"),
        _built_in("review", (0, 1, 0, 0, 1, 1, 1), "Works alone, asks before Apply"),
        _built_in("trusted", (0, 1, 0, 0, 1, 0, 1), "As review, and repairs failed checks"),
        _built_in("auto", (0, 1, 0, 0, 0, 0, 1), "As trusted, and may use the network"),
        _built_in("ci", (0, 0, 0, 0, 1, 0, 0), "Lands checked work, and never waits"),
        _built_in("full-auto", (0, 0, 0, 0, 0, 0, 0), "No gates"),
    )
}
MANUAL, REVIEW = BUILT_IN["manual"], BUILT_IN["review"]

LEVELS = {
    "manual": "manual",
    "supervised": "supervised",
    "auto": "auto",
    "full-auto": "full-auto",
    "review-before-apply": "review",
    "full-automation": "full-auto",
}


def canonical_name(name: str) -> str:
    """The one spelling of a profile's name. A level is another name for a profile."""
    folded = name.strip().lower().replace("_", "-")
    return LEVELS.get(folded, folded)


def tighten(chosen: AutomationProfile, bound: AutomationProfile) -> AutomationProfile:
    """The stricter of the two at each gate. A mixture that equals neither keeps `chosen`'s name."""
    if not chosen.looser_than(bound):
        return chosen
    if not bound.looser_than(chosen):
        return bound
    return replace(
        chosen,
        approvers=max(chosen.approvers, bound.approvers),
        author_may_approve=chosen.author_may_approve and bound.author_may_approve,
        **{gate.value: max(chosen.threshold(gate), bound.threshold(gate)) for gate in Gate},
    )


class ProfileSource(StrEnum):
    """The layer that chose a plan's profile, from the highest precedence to the lowest."""

    PLAN = "plan"
    ACTION = "action"
    PROJECT = "project"
    GLOBAL = "global"


class Autonomy(Struct, frozen=True):
    """The profile in force, which layer chose it, and what tightened it since."""

    profile: AutomationProfile
    source: ProfileSource
    chosen: str
    tightened_by: tuple[str, ...] = ()

    @classmethod
    def of(cls, profile: AutomationProfile, source: ProfileSource) -> "Autonomy":
        return cls(profile, source, profile.name)

    def capped(
        self, users_ceiling: AutomationProfile | None, projects_ceiling: AutomationProfile | None
    ) -> "Autonomy":
        within_users = self.within(users_ceiling, "core.profile_ceiling")
        return within_users.within(projects_ceiling, "the project's core.profile_ceiling")

    def within(self, bound: AutomationProfile | None, why: str) -> "Autonomy":
        """This autonomy, no looser than `bound` at any gate."""
        if bound is None or not self.profile.looser_than(bound):
            return self
        return replace(
            self,
            profile=tighten(self.profile, bound),
            tightened_by=(*self.tightened_by, f"{why} ({bound.name})"),
        )
