"""A server of the Model Context Protocol, as `.mcp.json` and the config describe one."""

import re
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

PROJECT_FILE = ".mcp.json"
# A project's files that can make an agent start a program or call a server. They need trust.
AGENT_FILES = (
    *(PROJECT_FILE, "opencode.json", "opencode.jsonc"),
    *(".codex/config.toml", ".gemini/settings.json"),
)
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class McpServer(Struct, frozen=True, omit_defaults=True):
    """A `command` that speaks on its standard streams, or a `url`. `type` may be `sse`."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    type: str | None = None

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either a `command` or a `url`")

    def with_variables(self, variables: Mapping[str, str]) -> "McpServer":
        """With each `${NAME}` and `${NAME:-default}` filled in. A `KeyError` names one not set."""

        def value(found: re.Match[str]) -> str:
            name, default = found.groups()
            return variables[name] if default is None else variables.get(name) or default

        def filled(text: str) -> str:
            return _VARIABLE.sub(value, text)

        return replace(
            self,
            command=self.command and filled(self.command),
            args=tuple(map(filled, self.args)),
            env={name: filled(text) for name, text in self.env.items()},
            url=self.url and filled(self.url),
            headers={name: filled(text) for name, text in self.headers.items()},
        )
