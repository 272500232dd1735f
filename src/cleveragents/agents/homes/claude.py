"""Claude Code, through claude-agent-acp. It reads no settings but the copy in the plan's home."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from cleveragents.agents.homes import clouds, project, settings
from cleveragents.agents.homes.home import Home
from cleveragents.agents.homes.launch import Launch
from cleveragents.agents.homes.settings import Settings, table, tables, texts, without
from cleveragents.domain.errors import AgentError
from cleveragents.sandbox.environment import PERSONS_PROXY

HELPER_SECONDS = 60
ACCOUNT = ("primaryApiKey", "oauthAccount", "customApiKeyResponses", "hasCompletedOnboarding")
# `sandbox` can let commands run unasked inside a sandbox of Claude Code's own.
LEFT_OUT = ("hooks", "statusLine", "sandbox", "permissions")
SUBAGENT_POWERS = re.compile(r"^(permissionMode|hooks) *:.*\n([ \t].*\n)*", re.MULTILINE)
NEVER_UNASKED = {"disableAllHooks": True, "disableSkillShellExecution": True}


def prepare(launch: Launch, home: Home) -> None:
    own = launch.persons_folder("CLAUDE_CONFIG_DIR", "~/.claude")
    persons = settings.persons_settings(launch, own / "settings.json")
    rules = {kind: texts(table(persons, "permissions").get(kind)) for kind in ("deny", "ask")}
    kept = without(persons, *LEFT_OUT) | {"permissions": rules, "env": _variables(launch, persons)}
    for command in texts(persons.get("apiKeyHelper")):
        kept["apiKeyHelper"] = _helper_for_sandbox(launch, home, command)
    home.write("claude/settings.json", json.dumps(kept | NEVER_UNASKED))
    _add_account(launch, home, own)
    _add_guides(launch, home, own)
    launch.env["CLAUDE_CONFIG_DIR"] = str(home.files / "claude")
    options = {
        "settingSources": ["user"],
        "settings": NEVER_UNASKED,
        # A skill or a plugin can allow tools too, and only this tier overrules them.
        "managedSettings": {"allowManagedPermissionRulesOnly": True, "permissions": rules},
        "allowDangerouslySkipPermissions": False,
    }
    launch.session_meta = {"claudeCode": {"options": options}}


def _variables(launch: Launch, persons: Settings) -> dict[str, str]:
    """Those in its settings, which win over the environment."""
    is_proxied = launch.job.sandbox.confined and not launch.access.network
    ours = ("CLAUDE_CONFIG_DIR", *(PERSONS_PROXY if is_proxied else ()))
    given = without(table(persons, "env"), *ours)
    env = {name: str(value) for name, value in given.items()}
    if model := launch.take_model():
        env["ANTHROPIC_MODEL"] = model
    launch.env |= without(env, "PATH")
    if clouds.is_on(launch, "CLAUDE_CODE_USE_BEDROCK"):
        clouds.use_bedrock(launch)
    if clouds.is_on(launch, "CLAUDE_CODE_USE_VERTEX"):
        clouds.use_vertex(launch)
    return env


def _helper_for_sandbox(launch: Launch, home: Home, command: str) -> str:
    """The helper may need the person's keychain, so it runs here, and only its key goes in."""
    try:
        printed = subprocess.run(
            ["/bin/sh", "-c", command],
            cwd=Path.home(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=HELPER_SECONDS,
            check=True,
        ).stdout
    except subprocess.SubprocessError:
        printed = b""
    if not (key := printed.decode(errors="replace").strip()):
        raise AgentError(
            "The `apiKeyHelper` in your settings for Claude Code gave no key.",
            hint="Run it yourself to see why, then run `cleveragents retry`.",
        )
    launch.blank([key])
    home.write("claude/helper-key", key)
    return shlex.join(["cat", str(home.files / "claude/helper-key")])


def _add_account(launch: Launch, home: Home, own: Path) -> None:
    """Its `.claude.json` also holds the history of every project, so only a part is copied."""
    beside = launch.persons_folder("CLAUDE_CONFIG_DIR", "~")
    path = beside / ".claude.json"
    state = settings.parsed(path.read_bytes(), path) if path.is_file() else {}
    home.write("claude/.claude.json", json.dumps({k: state[k] for k in ACCOUNT if k in state}))
    launch.blank(texts(state.get("primaryApiKey")))
    home.share_login("claude/.credentials.json", own / ".credentials.json")
    here = table(state, "projects", str(launch.job.sandbox.layout.checkout))
    servers = tables(state, "mcpServers") | tables(here, "mcpServers")
    servers = without(servers, *texts(here.get("disabledMcpServers")))
    launch.add_servers(settings.mcp_servers(launch, servers))
    if sys.platform == "darwin":  # The name of its item in the keychain depends on this folder.
        launch.env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(own) if beside == own else ""


def _add_guides(launch: Launch, home: Home, own: Path) -> None:
    """Guides are imported where they lie, so that their own imports are found."""
    root, names = launch.job.sandbox.root, ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
    settings.show(launch, own / "CLAUDE.md")
    guides = [own / "CLAUDE.md", *(root / name for name in project.guides(launch, *names))]
    home.write("claude/CLAUDE.md", "".join(f"@{path}\n".replace(" ", r"\ ") for path in guides))
    home.link("claude/rules/project", root / ".claude/rules")
    settings.lend(launch, home, "claude/rules", [own / "rules"])
    lent = ("commands", "output-styles", "plugins")
    settings.lend(launch, home, "claude", (own / name for name in lent))
    for path in filter(Path.is_file, own.glob("agents/**/*.md")):
        text = SUBAGENT_POWERS.sub("", path.read_text(errors="replace"))
        home.write(f"claude/{path.relative_to(own)}", text)
    settings.lend(launch, home, "claude/skills", own.glob("skills/*"))
    project.add_skills(launch, home, "claude/skills", ".claude/skills")
