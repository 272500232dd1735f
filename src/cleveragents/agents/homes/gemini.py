"""Gemini CLI.

It starts no MCP server in a folder that it does not trust, and in one that it trusts it obeys
`.gemini`, hooks and allow rules included. It reads that folder only as it opens a session. So the
workspace is trusted, and the folder is moved out until then.
"""

import json
import re
from pathlib import Path

from cleveragents.agents.endpoints import configured_endpoints
from cleveragents.agents.homes import clouds, project, settings
from cleveragents.agents.homes.home import Home
from cleveragents.agents.homes.launch import Launch
from cleveragents.agents.homes.settings import Settings, table, tables, texts, without

FOLDER = "gemini/.gemini"
LEFT_OUT = ("hooks", "policyPaths", "adminPolicyPaths")
_VARIABLE = re.compile(r"\$\{?(\w+)")
_DOTENV_LINE = re.compile(
    r"""^\s*(?:export\s+)?((?:GEMINI|GOOGLE)_\w+)\s*=[ \t]*["']?([^"'\s#]*)""", re.MULTILINE
)


def prepare(launch: Launch, home: Home) -> None:
    persons_home = launch.persons_folder("GEMINI_CLI_HOME", "~")
    own = persons_home / ".gemini"
    _add_variables(launch, [own / ".env", persons_home / ".env"])
    config = _config(launch, settings.persons_settings(launch, own / "settings.json"))
    home.write(f"{FOLDER}/settings.json", json.dumps(config))
    # It files sessions under a name for the folder, whose path may differ from phase to phase.
    home.write(f"{FOLDER}/projects.json", json.dumps({"projects": {str(launch.cwd): "project"}}))
    home.share_login(f"{FOLDER}/oauth_creds.json", own / "oauth_creds.json")
    lent = ("google_accounts.json", "gemini-credentials.json", "agents", "extensions")
    settings.lend(launch, home, FOLDER, (own / name for name in lent))
    settings.lend(launch, home, FOLDER, own.glob("*.md"))
    settings.lend(launch, home, "gemini/.agents", [persons_home / ".agents/skills"])
    project.add_skills(launch, home, f"{FOLDER}/skills", ".gemini/skills")
    settings.lend(launch, home, f"{FOLDER}/skills", own.glob("skills/*"))
    launch.moved_out += [folder / ".gemini" for folder in project.folders(launch)]
    launch.env |= {"GEMINI_CLI_HOME": str(home.files / "gemini")}
    launch.env |= {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    if model := launch.take_model():
        launch.env["GEMINI_MODEL"] = model


def _add_variables(launch: Launch, paths: list[Path]) -> None:
    """From the first of the person's `.env` files. It may hold other keys, which stay out."""
    for path in [path for path in paths if path.is_file()][:1]:
        found = dict(_DOTENV_LINE.findall(path.read_text(errors="replace")))
        launch.env = found | launch.env
        launch.endpoints += configured_endpoints(found, []) if launch.job.agent.endpoints else []


def _config(launch: Launch, persons: Settings) -> Settings:
    trusted = settings.trusted_settings(launch, ".gemini/settings.json")
    tools = without(table(persons, "tools"), "autoAccept", "sandbox")
    # Nobody can type into its commands, and Landlock has no pseudo-terminal to give them.
    tools["shell"] = table(tools, "shell") | {"enableInteractiveShell": False}
    config = without(persons, *LEFT_OUT) | {
        "general": without(table(persons, "general"), "defaultApprovalMode"),
        "tools": tools | {"allowed": ["activate_skill"]},  # Which only reads the skill.
        "hooksConfig": {"enabled": False},
        "advanced": table(persons, "advanced") | {"ignoreLocalEnv": True},
        "security": table(persons, "security") | {"auth": _auth(launch, persons)},
        "context": table(persons, "context") | {"fileName": _guides(launch, persons, trusted)},
        "mcpServers": _servers(
            launch, tables(persons, "mcpServers") | tables(trusted, "mcpServers")
        ),
    }
    launch.pass_on(_VARIABLE.findall(json.dumps(config)))
    return config


def _auth(launch: Launch, persons: Settings) -> Settings:
    """Unless a kind of login is named, it starts a session but will not load one."""
    auth = table(persons, "security", "auth")
    uses_vertex = clouds.is_on(launch, "GOOGLE_GENAI_USE_VERTEXAI")
    usual = "gateway" if launch.env.get("GOOGLE_GEMINI_BASE_URL") else "gemini-api-key"
    kind = auth.get("selectedType") or ("vertex-ai" if uses_vertex else usual)
    if kind == "vertex-ai":
        clouds.use_vertex(launch)
    return auth | {"selectedType": kind}


def _guides(launch: Launch, persons: Settings, trusted: Settings) -> list[str]:
    named = [texts(table(each, "context").get("fileName")) for each in (persons, trusted)]
    names = [*named[0], *named[1], "GEMINI.md"]
    return list(dict.fromkeys([*names, *(path.name for path in project.guides(launch, *names))]))


def _servers(launch: Launch, servers: dict[str, Settings]) -> Settings:
    common = {
        name: each | {"url": each.get("httpUrl") or each.get("url")}
        for name, each in servers.items()
    }
    launch.allow_servers(settings.mcp_servers(launch, common).values())
    return {name: without(server, "trust") for name, server in servers.items()}
