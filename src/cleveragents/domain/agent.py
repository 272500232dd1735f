"""How an agent is named, what it proposes, and what it may spend."""

import re
from enum import StrEnum
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from cleveragents.domain.errors import LimitError, UsageError
from cleveragents.domain.formatting import counted, duration
from cleveragents.domain.network import parse_endpoint

Count = Annotated[int, Meta(ge=1, le=10**12)]
Amount = Annotated[float, Meta(gt=0, le=10**9)]


class AgentKind(StrEnum):
    """Which of an `AgentSpec`'s four forms is set."""

    COMMAND = "command"
    MODEL = "model"
    ACP = "acp"
    PLUGIN = "plugin"


class Abilities(NamedTuple):
    """What a kind of agent can do. Callers ask this, and never which kind they have.

    An agent that `resumes` can carry on from work that it left half done, and mend failed checks.
    One that `has_steps` puts its edits and commands to their gates.
    """

    resumes: bool = True
    has_steps: bool = True
    is_slow_to_start: bool = False


KINDS = tuple(AgentKind)
_ABILITIES = {
    AgentKind.COMMAND: Abilities(resumes=False, has_steps=False),
    AgentKind.MODEL: Abilities(),
    AgentKind.ACP: Abilities(is_slow_to_start=True),
    AgentKind.PLUGIN: Abilities(),
}


class Strategy(Struct, frozen=True, forbid_unknown_fields=True):
    """What the agent intends, and what it would ask. A command's strategy is its command line."""

    summary: str
    steps: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. A cache costs as other input does, unless it has a rate."""

    input: Annotated[float, Meta(ge=0)]
    output: Annotated[float, Meta(ge=0)]
    cache_read: Annotated[float, Meta(ge=0)] | None = None
    cache_write: Annotated[float, Meta(ge=0)] | None = None


class AgentSpec(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An agent, and what it needs for its own login. It holds names of variables, never keys."""

    name: str | None = None
    command: str | None = None
    model: str | None = None
    acp: str | None = None
    plugin: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    price: Price | None = None
    context_tokens: Count | None = None
    effort: Literal["off", "minimal", "low", "medium", "high", "xhigh"] | None = None
    acp_mode: str | None = None
    acp_model: str | None = None
    env: tuple[str, ...] = ()
    set_env: dict[str, str] = {}
    mounts: tuple[str, ...] = ()
    readonly_mounts: tuple[str, ...] = ()
    network: bool | tuple[str, ...] = False

    def __post_init__(self) -> None:
        for entry in self.endpoints:
            parse_endpoint(entry)
        if re.match("[^/]*//[^/]*@", self.base_url or ""):
            raise UsageError(
                "The base URL has a user or password in it, which would be stored with the plan.",
                hint="Put the key in a variable, and name that in `api_key_env`.",
                terminal_hint="Put the key in a variable, and name that with --api-key-env.",
            )

    @property
    def endpoints(self) -> tuple[str, ...]:
        """The hosts and ports that it may reach, unless it has the whole network."""
        return self.network if isinstance(self.network, tuple) else ()

    @property
    def kinds(self) -> list[AgentKind]:
        return [kind for kind in KINDS if getattr(self, kind)]

    @property
    def kind(self) -> AgentKind:
        return self.kinds[0]

    @property
    def label(self) -> str:
        return self.name or str(getattr(self, self.kind))

    @property
    def abilities(self) -> Abilities:
        return _ABILITIES[self.kind]

    @property
    def fixed_strategy(self) -> Strategy | None:
        """The strategy, if it is known without looking at the project: a command is its own."""
        return Strategy(self.command) if self.command else None

    @property
    def is_plain_command(self) -> bool:
        """Whether this is a command line that the person spelled out, such as a codemod."""
        return self.command is not None and self.name is None


class Spend(Struct, frozen=True):
    """What a plan has used. `unpriced_tokens` had no known price, so `cost_usd` leaves them out."""

    cost_usd: float = 0.0
    tokens: int = 0
    unpriced_tokens: int = 0
    steps: int = 0
    seconds: float = 0.0

    def __add__(self, more: "Spend") -> "Spend":
        return Spend(
            self.cost_usd + more.cost_usd,
            self.tokens + more.tokens,
            self.unpriced_tokens + more.unpriced_tokens,
            self.steps + more.steps,
            self.seconds + more.seconds,
        )

    def __str__(self) -> str:
        parts = [duration(self.seconds)]
        if self.steps:
            parts.append(counted(self.steps, "step"))
        if self.tokens:
            parts.append(counted(self.tokens, "token"))
        if self.cost_usd or self.tokens:
            parts.append(cost_text(self.cost_usd, self.unpriced_tokens))
        return ", ".join(parts)


def cost_text(cost_usd: float, unpriced_tokens: int) -> str:
    if unpriced_tokens:
        return f"at least ${cost_usd:.2f}" if cost_usd else "price unknown"
    return f"${cost_usd:.2f}"


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """The most that one plan may use. No profile waives them."""

    timeout_seconds: Amount = 1800.0
    max_cost_usd: Amount = 5.0
    max_tokens: Count = 5_000_000
    max_steps: Count = 200
    repair_rounds: Annotated[int, Meta(ge=0, le=100)] = 2
    max_change_mb: Annotated[int, Meta(ge=1, le=900)] = 100
    evidence_seconds: Annotated[float, Meta(ge=0, le=10**9)] = 300.0
    max_processes: Annotated[int, Meta(ge=8, le=10**6)] = 1024
    max_memory_mb: Count | None = None
    max_scratch_mb: Count = 20_000

    def reached(self, spend: Spend) -> LimitError | None:
        """The error for the first limit on money, tokens or steps that `spend` has used up."""
        for used, limit, what, name in (
            (spend.cost_usd, self.max_cost_usd, f"${self.max_cost_usd:g}", "max_cost_usd"),
            (spend.tokens, self.max_tokens, f"{self.max_tokens:,} tokens", "max_tokens"),
            (spend.steps, self.max_steps, f"{self.max_steps} steps", "max_steps"),
        ):
            if used >= limit:
                return _reached(what, name, max(used, limit))
        return None

    def out_of_time(self) -> LimitError:
        seconds = self.timeout_seconds
        return _reached(counted(seconds, "second"), "timeout_seconds", seconds)


def _reached(what: str, name: str, amount: float) -> LimitError:
    return LimitError(f"The plan reached its limit of {what}.", (name, round(amount * 2, 2)))
