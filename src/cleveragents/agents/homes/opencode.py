"""opencode. It reads the person's settings where they are, and is told to ignore the project's.

Even so it runs the plugins that it finds when it first looks at the project's folder. So they are
moved out until it has a session, and it is made to look before that.
"""

import json
import re
import sqlite3
from contextlib import closing
from glob import glob
from pathlib import Path

from cleveragents.agents.homes import clouds, project, settings
from cleveragents.agents.homes.home import Home
from cleveragents.agents.homes.launch import Launch
from cleveragents.agents.homes.settings import Settings, table, tables, texts
from cleveragents.domain.secrets import secrets_in
from cleveragents.workspace import files

PROJECT_FILES = ("opencode.json", "opencode.jsonc")
SKILLS = "opencode/skills"
# These hold standing permissions, and accounts from which it would fetch settings.
EMPTIED_TABLES = ("permission", "account", "account_state", "control_account", "credential")
_VARIABLE = re.compile(r"\{env:(\w+)\}")
_FILE = re.compile(r'\{file:([^}"]+)\}')


def prepare(launch: Launch, home: Home) -> None:
    persons = _persons_settings(launch)
    trusted = [settings.trusted_settings(launch, name) for name in PROJECT_FILES]
    own_servers = {name: it for each in persons for name, it in tables(each, "mcp").items()}
    servers = {name: it for each in trusted for name, it in tables(each, "mcp").items()}
    _allow(launch, own_servers | servers)
    given = settings.parsed(launch.env.get("OPENCODE_CONFIG_CONTENT", "").encode(), Path("config"))
    added = {
        "mcp": table(given, "mcp") | servers,
        "instructions": [*texts(given.get("instructions")), *_guides(launch, trusted)],
        # Any reference makes it look at the project as the session opens.
        "references": table(given, "references") | {"skills": {"path": str(home.files / SKILLS)}},
        "skills": {"paths": [*_own_skills(launch, [*persons, given]), str(home.files / SKILLS)]},
    }
    launch.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(given | added)
    _ask_for_tools(launch, [*own_servers, *added["mcp"], *launch.mcp_servers])
    # It finds the skills under `.claude` and `.agents` by itself.
    project.add_skills(launch, home, SKILLS, ".opencode/skills", ".opencode/skill")
    names = (".opencode", *PROJECT_FILES)
    launch.moved_out += [folder / name for folder in project.folders(launch) for name in names]
    _add_data(launch, home)
    launch.env["OPENCODE_DB"] = str(_sessions_only(home.files / "opencode/sessions.db"))


def _persons_settings(launch: Launch) -> list[Settings]:
    """Its settings files. The agent gets the files and variables that they name."""
    own = launch.persons_folder("XDG_CONFIG_HOME", "~/.config") / "opencode"
    state = launch.persons_folder("XDG_STATE_HOME", "~/.local/state") / "opencode/model.json"
    launch.pass_on(["XDG_STATE_HOME"])
    variables = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR")
    named = [Path(launch.env[name]) for name in variables if launch.env.get(name)]
    shared = (".claude/CLAUDE.md", ".claude/skills", ".agents/skills")
    for path in (own, own / "skills", state, *named, *(Path.home() / name for name in shared)):
        settings.show(launch, path)
    paths = [*(own / name for name in ("config.json", *PROJECT_FILES)), *named]
    found = [settings.persons_settings(launch, path) for path in paths]
    _add_keys(launch, own, json.dumps(found, ensure_ascii=False))
    return found


def _add_keys(launch: Launch, own: Path, text: str) -> None:
    launch.pass_on(_VARIABLE.findall(text))
    for path in filter(Path.is_file, (own / Path(it).expanduser() for it in _FILE.findall(text))):
        settings.show(launch, path)
        if len(words := path.read_text(errors="replace").split()) == 1:  # A key, not a prompt.
            launch.blank(secrets_in({"KEY": words[0]}))
    if "amazon-bedrock" in f"{launch.model} {text}":
        clouds.use_bedrock(launch)
    if "google-vertex" in f"{launch.model} {text}":
        clouds.use_vertex(launch)


def _allow(launch: Launch, servers: dict[str, Settings]) -> None:
    launch.pass_on(_VARIABLE.findall(json.dumps(servers)))
    filled = json.loads(_VARIABLE.sub(r"${\1:-}", json.dumps(servers)))
    common = {
        name: {"url": each.get("url"), "headers": each.get("headers")}
        | {"command": " ".join(texts(each.get("command"))), "env": each.get("environment")}
        for name, each in filled.items()
        if each.get("url") or each.get("command")
    }
    launch.allow_servers(settings.mcp_servers(launch, common).values())


def _ask_for_tools(launch: Launch, servers: list[str]) -> None:
    """It would call an MCP tool unasked. Each is named after its server."""
    rules = settings.parsed(launch.env.get("OPENCODE_PERMISSION", "").encode(), Path("permission"))
    asking = {re.sub(r"[^a-zA-Z0-9_-]", "_", name) + "_*": "ask" for name in servers}
    launch.env["OPENCODE_PERMISSION"] = json.dumps(rules | asking)


def _guides(launch: Launch, trusted: list[Settings]) -> list[str]:
    root, tree = launch.job.sandbox.root, launch.job.sandbox.layout.tree
    names = list(project.guides(launch, "AGENTS.md"))
    for pattern in (name for each in trusted for name in texts(each.get("instructions"))):
        names += map(Path, sorted(glob(pattern, root_dir=tree, recursive=True)))
    return [str(root / name) for name in names if project.read(launch, name)]


def _own_skills(launch: Launch, persons: list[Settings]) -> list[str]:
    own = [name for each in persons for name in texts(table(each, "skills").get("paths"))]
    for path in filter(Path.is_absolute, (Path(name).expanduser() for name in own)):
        settings.show(launch, path)
    return own


def _add_data(launch: Launch, home: Home) -> None:
    """Its commands inherit `XDG_DATA_HOME`, so other tools' folders are linked from the new one."""
    data = launch.persons_folder("XDG_DATA_HOME", "~/.local/share")
    for name in ("auth.json", "mcp-auth.json"):
        home.share_login(f"opencode/data/opencode/{name}", data / "opencode" / name)
    home.write("opencode/data/opencode/.keep", "")
    for path in data.glob("*"):
        home.link(f"opencode/data/{path.name}", path)
    launch.env["XDG_DATA_HOME"] = str(home.files / "opencode/data")


def _sessions_only(database: Path) -> Path:
    """Take out of its database what an agent could have put there to skip a gate."""
    if database.is_file() and not _cleaned(database):
        for path in database.parent.glob(f"{database.name}*"):
            files.remove(path)
    return database


def _cleaned(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(database)) as connection, connection:
            found = connection.execute("SELECT type, lower(name) FROM sqlite_master").fetchall()
            if any(kind in ("trigger", "view") for kind, _ in found):
                return False
            for name in (name for _, name in found if name in EMPTIED_TABLES):
                connection.execute(f"DELETE FROM {name}")
            connection.execute("UPDATE session SET permission = NULL")
    except sqlite3.Error:
        return False
    return True
