"""Codex, through codex-acp. It is told to distrust the project, and gets the guides from us."""

import json
import re
from pathlib import Path

from cleveragents.agents.homes import project, settings
from cleveragents.agents.homes.home import Home
from cleveragents.agents.homes.launch import Launch
from cleveragents.agents.homes.settings import Settings, table, tables, texts, without
from cleveragents.domain.mcp import McpServer

# These answer for the person, or would put state outside the plan's home.
LEFT_OUT = ("hooks", "notify", "projects", "approvals_reviewer", "sqlite_home", "log_dir")


def prepare(launch: Launch, home: Home) -> None:
    own = launch.persons_folder("CODEX_HOME", "~/.codex")
    config = _config(launch, own)
    home.write("codex/config.toml", "".join(f"{_pair(*each)}\n" for each in config.items()))
    home.write("codex/AGENTS.md", _guides(launch, own))
    for name in ("auth.json", ".credentials.json"):
        home.share_login(f"codex/{name}", own / name)
    settings.lend(launch, home, "codex/skills", own.glob("skills/[!.]*"))
    settings.show(launch, Path.home() / ".agents/skills")
    untrusted = {str(launch.job.sandbox.root / each) for each in project.folders(launch)}
    projects = {path: {"trust_level": "untrusted"} for path in untrusted}
    launch.env |= {
        "CODEX_HOME": str(home.files / "codex"),
        "CODEX_CONFIG": json.dumps({"projects": projects}),
        # The adapter logs out when a refresh fails, as one does if another plan has just renewed
        # the login. That would revoke the new token for everybody.
        "CODEX_REVOKE_TOKEN_URL_OVERRIDE": "about:blank",
    }
    if launch.env.get("CODEX_API_KEY") or launch.env.get("OPENAI_API_KEY"):
        launch.env["DEFAULT_AUTH_REQUEST"] = json.dumps({"methodId": "api-key"})


def _config(launch: Launch, own: Path) -> Settings:
    config = without(settings.persons_settings(launch, own / "config.toml"), *LEFT_OUT)
    for provider in tables(config, "model_providers").values():
        launch.pass_on(_variables(provider))
    for key in ("model_instructions_file", "model_catalog_json"):
        for name in texts(config.get(key)):
            config[key] = str(own / Path(name).expanduser())
            settings.show(launch, Path(config[key]))
    if model := launch.take_model():
        config["model"] = model
    # With this on, a project's skill could add an MCP server that nobody has trusted.
    config["features"] = table(config, "features") | {"skill_mcp_dependency_install": False}
    return config | {"cli_auth_credentials_store": "file", "mcp_servers": _servers(launch, config)}


def _servers(launch: Launch, config: Settings) -> Settings:
    """Only its settings can make every tool of a server ask, so all servers are given there."""
    trusted = settings.trusted_settings(launch, ".codex/config.toml")
    servers = tables(config, "mcp_servers") | tables(trusted, "mcp_servers")
    for server in servers.values():
        launch.pass_on(_variables(server))
    common = {name: each | {"headers": each.get("http_headers")} for name, each in servers.items()}
    launch.allow_servers(settings.mcp_servers(launch, common).values())
    servers |= {re.sub(r"[^\w-]", "_", name): _entry(it) for name, it in launch.mcp_servers.items()}
    launch.mcp_servers = {}
    asking = {"default_tools_approval_mode": "prompt"}
    return {name: without(server, "tools") | asking for name, server in servers.items()}


def _entry(server: McpServer) -> Settings:
    if server.url:
        return {"url": server.url, "http_headers": server.headers}
    return {"command": server.command, "args": list(server.args), "env": server.env}


def _variables(entry: Settings) -> list[str]:
    named = [entry.get(key) for key in ("env_key", "env_vars", "bearer_token_env_var")]
    named += table(entry, "env_http_headers").values()
    return [name for each in named for name in texts(each)]


def _guides(launch: Launch, own: Path) -> str:
    persons = [path for path in (own / "AGENTS.override.md", own / "AGENTS.md") if path.is_file()]
    parts = [path.read_text(errors="replace") for path in persons[:1]]
    trusted = settings.trusted_settings(launch, ".codex/config.toml")
    parts += texts(trusted.get("developer_instructions"))
    found = list(project.guides(launch, "AGENTS.override.md", "AGENTS.md"))
    for name in found:
        if name.name != "AGENTS.md" or name.with_name("AGENTS.override.md") not in found:
            parts.append(f"# The project's {name}\n\n{project.read(launch, name)}")
    return "\n\n".join(parts)


def _pair(key: str, value: object) -> str:
    return f"{_toml(key)} = {_toml(value)}"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_pair(*each) for each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
