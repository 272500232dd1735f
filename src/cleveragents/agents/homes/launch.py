"""All that one start of an ACP agent is given. A preset's own module adds to it."""

import os
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from cleveragents.agents.job import Job
from cleveragents.domain.mcp import McpServer
from cleveragents.domain.network import endpoints_of_urls
from cleveragents.domain.secrets import longest_first, secrets_of
from cleveragents.sandbox.layout import Access


@dataclass
class Launch:
    """`mcp_servers` and `session_meta` go in the request for a session, and then `model` is chosen.

    `moved_out` names paths of the workspace that the agent must not find until it has its session.
    `secrets` grows in place as logins are renewed.
    """

    job: Job
    env: dict[str, str]
    mcp_servers: dict[str, McpServer]
    model: str | None
    session_meta: dict[str, Any] = field(default_factory=dict)
    mounts: list[Path] = field(default_factory=list)
    readonly_mounts: list[Path] = field(default_factory=list)
    endpoints: list[str] = field(default_factory=list)
    moved_out: list[Path] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def of(cls, job: Job) -> Self:
        launch = cls(job, dict(job.login().env), {}, job.agent.acp_model)
        launch.add_servers(job.mcp_servers)
        return launch

    @property
    def cwd(self) -> Path:
        """Where the agent works, as it sees that."""
        return self.job.sandbox.root / self.job.sandbox.layout.folder

    @property
    def access(self) -> Access:
        usual = self.job.login()
        return replace(
            usual,
            env=self.env,
            endpoints=(*usual.endpoints, *self.endpoints),
            mounts=(*usual.mounts, *self.mounts),
            readonly_mounts=(*usual.readonly_mounts, *self.readonly_mounts),
        )

    def persons_folder(self, variable: str, usual: str) -> Path:
        """Where the person keeps something: the place in a variable of theirs, or the usual one."""
        named = self.job.agent.set_env.get(variable) or os.environ.get(variable)
        return Path(named or usual).expanduser().absolute()

    def take_model(self) -> str | None:
        """For a preset that names the model in its settings, where any name is accepted."""
        model, self.model = self.model, None
        return model

    def pass_on(self, variables: Iterable[str]) -> None:
        self.env = {name: os.environ[name] for name in variables if name in os.environ} | self.env

    def add_servers(self, servers: Mapping[str, McpServer]) -> None:
        """A server that is there already keeps its name."""
        self.mcp_servers = dict(servers) | self.mcp_servers
        self.allow_servers(servers.values())

    def allow_servers(self, servers: Iterable[McpServer]) -> None:
        """Let the agent reach these servers, and blank their keys."""
        for server in servers:
            self.endpoints += endpoints_of_urls([server.url] if server.url else [])
            self.blank(secrets_of(server, os.environ))

    def blank(self, secrets: Iterable[str]) -> None:
        with self._lock:
            if new := set(secrets).difference(self.secrets):
                self.secrets[:] = longest_first((*self.secrets, *new))
