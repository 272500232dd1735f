"""Reading an agent's own settings: the person's, or a project's that they trust."""

import os
import re
import tomllib
from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path
from typing import Any

import msgspec

from cleveragents.agents.endpoints import configured_endpoints
from cleveragents.agents.homes.home import Home
from cleveragents.agents.homes.launch import Launch
from cleveragents.agents.homes.logins import secrets_of
from cleveragents.domain.errors import AgentError
from cleveragents.domain.mcp import McpServer

Settings = dict[str, Any]

_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])")
_VARIABLE_NAME = re.compile(r"\$?[A-Z]+(_[A-Z]+)+")
_IMPORT = re.compile(r"(?<!\S)@(\S+\.md)\b")


def persons_settings(launch: Launch, path: Path) -> Settings:
    """Read a file of the person's. The agent may reach its base URLs, and its keys are blanked."""
    settings = parsed(path.read_bytes(), path) if path.is_file() else {}
    launch.blank(filterfalse(_VARIABLE_NAME.fullmatch, secrets_of(settings)))
    if launch.job.agent.endpoints:
        launch.endpoints += configured_endpoints({}, [path])
    return settings


def trusted_settings(launch: Launch, name: str) -> Settings:
    return parsed(launch.job.trusted_files.get(name, b""), Path(name))


def parsed(content: bytes, path: Path) -> Settings:
    """TOML, or JSON that may have comments and trailing commas."""
    try:
        text = content.decode("utf-8-sig")
        if path.suffix == ".toml":
            return tomllib.loads(text)
        text = _LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))
        return msgspec.json.decode(text.strip() or "{}", type=Settings)
    except ValueError as error:
        raise AgentError(
            f"{path} cannot be read: {error}.", hint="Mend it, then run `cleveragents retry`."
        ) from None


def table(settings: Settings, *keys: str) -> Settings:
    """The mapping below those keys, or an empty one."""
    for key in keys:
        found = settings.get(key)
        settings = found if isinstance(found, dict) else {}
    return settings


def tables(settings: Settings, *keys: str) -> dict[str, Settings]:
    """Each mapping, by its name, in the one below those keys."""
    return {name: each for name, each in table(settings, *keys).items() if isinstance(each, dict)}


def texts(value: object) -> list[str]:
    """A setting that may be one string or a list of them."""
    return [each for each in (value if isinstance(value, list) else [value]) if type(each) is str]


def without(settings: Settings, *keys: str) -> Settings:
    return {key: value for key, value in settings.items() if key not in keys}


def mcp_servers(launch: Launch, entries: dict[str, Settings]) -> dict[str, McpServer]:
    """From entries in the form of `.mcp.json`. The person is told of any that is passed over."""
    servers = {}
    for name, entry in entries.items():
        try:
            given = {key: value for key, value in entry.items() if value is not None}
            servers[name] = msgspec.convert(given, McpServer).with_variables(os.environ)
        except (KeyError, ValueError) as error:
            why = f"{error.args[0]} is not set" if isinstance(error, KeyError) else error
            launch.job.supervisor.output(f"The MCP server {name} is passed over: {why}\n")
    return servers


def show(launch: Launch, path: Path) -> None:
    """Let the agent read a file or folder of the person's, with what it links to or imports."""
    if path.is_dir():
        launch.readonly_mounts += [path, *filter(Path.is_symlink, path.iterdir())]
    elif path.is_file() and path not in launch.readonly_mounts:
        launch.readonly_mounts.append(path)
        imports = _IMPORT.findall(path.read_text(errors="replace")) if path.suffix == ".md" else []
        for name in imports:
            show(launch, Path(os.path.normpath(path.parent / os.path.expanduser(name))))


def lend(launch: Launch, home: Home, folder: str, paths: Iterable[Path]) -> None:
    """Put a read-only link to each of the person's paths in a folder of the home."""
    for path in filter(Path.exists, paths):
        show(launch, path)
        home.link(f"{folder}/{path.name}", path)
