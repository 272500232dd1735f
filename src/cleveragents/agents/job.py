"""The contract between the runner and an agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from cleveragents.agents.endpoints import configured_endpoints
from cleveragents.domain.agent import AgentSpec, Spend, Strategy
from cleveragents.domain.gate import Reply, Step
from cleveragents.domain.mcp import McpServer
from cleveragents.sandbox.environment import inherited
from cleveragents.sandbox.layout import Access
from cleveragents.sandbox.sandbox import Sandbox


class Supervisor(Protocol):
    """An agent's line to its plan. Any call may raise to end the phase; let the error through."""

    def ask(self, step: Step) -> Reply:
        """Put a step to its gate before taking it. A yes holds for this one time.

        After "wait", return None. Once the person has answered, the phase starts again with the
        same memory, and asking for an equal step returns their answer.
        """

    def may_go_on(self) -> bool:
        """Call between steps. False if the plan was paused: return None. Raises at a limit."""

    def should_stop(self) -> bool:
        """Whether the plan was cancelled or is out of time. Cheap enough to poll."""

    def seconds_left(self) -> float:
        """The time until the plan's deadline."""

    def output(self, text: str) -> None:
        """Show progress to whoever is watching."""

    def notice(self, message: str) -> None:
        """Add a line to the plan's log."""

    def record(
        self, *, spend: Spend | None = None, step: str | None = None, memory: bytes | None = None
    ) -> None:
        """Durably add to the spend, log and count a step, and replace the memory, all at once."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """One phase of one plan, as its agent sees it.

    `memory` is what the agent last recorded in this plan, in either phase. `messages` holds all
    that has been said to it since the task (a person's feedback, a failed check's output), oldest
    first, so an agent with a memory notes how many it has read. `private_paths` are in the
    workspace for the project's commands, and are not for a model's eyes. `trusted_files` are
    those of the project's settings for agents that the person has trusted. `home` names a folder,
    not yet made, in which the agent may keep state on this machine until the plan ends.
    """

    agent: AgentSpec
    task: str
    sandbox: Sandbox
    supervisor: Supervisor
    arguments: dict[str, str]
    strategy: Strategy | None = None
    checks: tuple[str, ...] = ()
    forbidden_paths: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()
    memory: bytes | None = None
    network: bool = False
    private_paths: frozenset[str] = frozenset()
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    trusted_files: Mapping[str, bytes] = field(default_factory=dict)
    home: Path | None = None

    def login(self) -> Access:
        """What a command or ACP agent's own process is given. Checks get none of it."""
        agent, env = self.agent, inherited(self.agent.env) | self.agent.set_env
        settings = tuple(Path(mount).expanduser() for mount in agent.readonly_mounts)
        own_servers = configured_endpoints(env, settings) if agent.endpoints else ()
        return Access(
            network=self.network or agent.network is True,
            endpoints=(*agent.endpoints, *own_servers),
            env=env,
            mounts=tuple(Path(mount).expanduser() for mount in agent.mounts),
            readonly_mounts=settings,
        )


class Agent(Protocol):
    """Does a plan's work. It raises `AgentError` if it fails, and returns None if it must wait."""

    def strategize(self, job: Job) -> Strategy | None:
        """Look at the workspace, which is then thrown away, and say what should be done."""

    def execute(self, job: Job) -> str | None:
        """Make the change in the workspace and return a short report."""
