"""The MCP servers, and the project's own settings for agents, that a phase may use.

They are read afresh and never stored, since they may hold keys. They come from the checkout, which
no agent can alter.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from cleveragents.domain.mcp import PROJECT_FILE, McpServer
from cleveragents.domain.project import Project
from cleveragents.services import project_files
from cleveragents.services.configuration import ConfigService
from cleveragents.services.installation import Installation


class AgentSettings(NamedTuple):
    mcp_servers: dict[str, McpServer]
    trusted_files: dict[str, bytes]


class _ServerFile(msgspec.Struct, rename="camel"):
    mcp_servers: dict[str, McpServer] = {}


def agent_settings(
    installation: Installation, project: Project, root: Path, notice: Callable[[str], None]
) -> AgentSettings:
    """`notice` hears of each file or server that is passed over."""
    config, trusted = ConfigService(installation), {}
    for path, content in project_files.agent_files(root).items():
        if config.is_trusted(project, name := path.relative_to(root), content):
            trusted[str(name)] = content
        elif path.name == PROJECT_FILE or b"mcp" in content.lower():
            notice(f"The MCP servers in {name} are passed over until you run `cleveragents trust`")
    servers = dict(installation.user_config().config.mcp_servers)
    try:
        text = trusted.get(PROJECT_FILE, b"{}").decode("utf-8-sig")
        servers |= msgspec.json.decode(text, type=_ServerFile).mcp_servers
    except ValueError as error:
        notice(f"{PROJECT_FILE} is passed over: {error}")
    usable = {}
    for label, server in servers.items():
        try:
            usable[label] = server.with_variables(os.environ)
        except KeyError as error:
            notice(f"The MCP server {label} is passed over, since {error.args[0]} is not set")
    return AgentSettings(usable, trusted)
