"""MCP servers as ACP describes them."""

from acp import schema

from cleveragents.agents.homes.launch import Launch
from cleveragents.domain.mcp import McpServer

Server = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio


def servers_for(launch: Launch, abilities: schema.AgentCapabilities | None) -> list[Server]:
    """Those that the agent says it can talk to. The person is told of the others."""
    able, servers = abilities and abilities.mcp_capabilities, []
    for name, server in launch.mcp_servers.items():
        kind = "sse" if server.type == "sse" else "http"
        if server.url and not getattr(able, kind, False):
            launch.job.supervisor.output(
                f"The MCP server {name} is passed over: this agent does not speak {kind.upper()}.\n"
            )
        else:
            servers.append(_described(name, server))
    return servers


def _described(name: str, server: McpServer) -> Server:
    if not server.url:
        env = [schema.EnvVariable(name=key, value=value) for key, value in server.env.items()]
        command, args = server.command or "", list(server.args)
        return schema.McpServerStdio(name=name, command=command, args=args, env=env)
    headers = [schema.HttpHeader(name=key, value=value) for key, value in server.headers.items()]
    if server.type == "sse":
        return schema.SseMcpServer(type="sse", name=name, url=server.url, headers=headers)
    return schema.HttpMcpServer(type="http", name=name, url=server.url, headers=headers)
