"""What requests carry."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from cleveragents.domain.agent import Amount, Count, Strategy
from cleveragents.domain.profile import Threshold
from cleveragents.domain.project import Destination

Name = Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]+$")]


class Body(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An unknown field is an error, so that a slip never changes what a request means."""

    def given(self, *without: str) -> Any:
        """The fields that are set, as keyword arguments."""
        fields = msgspec.to_builtins(self)
        return {name: value for name, value in fields.items() if name not in without}


class NewLimits(Body, frozen=True, kw_only=True):
    timeout_seconds: Amount | None = None
    max_cost_usd: Amount | None = None
    max_tokens: Count | None = None
    max_steps: Count | None = None
    max_change_mb: Count | None = None


class NewPlan(NewLimits, frozen=True):
    project: Name
    task: str | None = None
    action: Name | None = None
    arguments: dict[str, str] = {}
    agent: Name | None = None
    command: str | None = None
    model: Name | None = None
    base_url: Name | None = None
    api_key_env: Name | None = None
    checks: list[str] = []
    network: bool = False
    automation_profile: Name | None = None
    automation_level: Name | None = None


class Approval(Body, frozen=True):
    digest: str
    # An empty choice would read as "nothing" and mean "everything".
    only: Annotated[list[str], Meta(min_length=1)] | None = None
    hunks: Annotated[dict[str, list[int]], Meta(min_length=1)] | None = None
    to: Destination | None = None
    skip_checks: bool = False
    always: bool = False


class Refusal(Body, frozen=True):
    digest: str
    reason: str = ""


class Revision(Body, frozen=True):
    digest: str
    feedback: str


class NewStrategy(Body, frozen=True):
    digest: str
    strategy: Strategy


class Retry(NewLimits, frozen=True):
    fresh: bool = False


class Resumption(Body, frozen=True):
    automation_profile: Name | None = None


class NewAutomation(Body, frozen=True):
    automation_profile: Name


class NewProfile(Body, frozen=True):
    name: Name
    extends: Name | None = None
    description: str | None = None
    create_tool: Threshold | None = None
    select_tool: Threshold | None = None
    edit_file: Threshold | None = None
    run_command: Threshold | None = None
    use_network: Threshold | None = None
    repair: Threshold | None = None
    revert: Threshold | None = None
    unattended: bool | None = None
    approvers: int | None = None
    author_may_approve: bool | None = None
    schema_version: Annotated[int, Meta(ge=1, le=10**9)] | None = None
