"""Known agents, each set up to ask before it acts and to use the login that a person already has.

This is the part that is stored with a plan, and that the person's config can change. What depends
on their files is worked out at each start, in `homes/`. Each agent reaches its provider, and any
server that its own settings name in that one's place.
"""

import json
import re
import shlex
from contextlib import suppress

from cleveragents.domain.agent import AgentSpec

PROVIDERS = (
    *("ANTHROPIC_*", "OPENAI_*", "GEMINI_API_KEY", "OPENROUTER_API_KEY", "DEEPSEEK_API_KEY"),
    *("GROQ_API_KEY", "MISTRAL_API_KEY", "XAI_API_KEY"),
)
ANTHROPIC_HOSTS = ("api.anthropic.com", "console.anthropic.com", "platform.claude.com", "claude.ai")
OPENAI_HOSTS = ("api.openai.com", "auth.openai.com", "chatgpt.com")
GOOGLE_HOSTS = (
    *("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com"),
    *("oauth2.googleapis.com", "aiplatform.googleapis.com"),
)
PROVIDER_HOSTS = (
    *("api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com", "openrouter.ai"),
    *("api.deepseek.com", "api.groq.com", "api.mistral.ai", "api.x.ai"),
)


def _inside(folder: str, *names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names)


_OPENCODE = AgentSpec(
    name="opencode",
    acp="opencode acp",
    env=(*PROVIDERS, "GOOGLE_GENERATIVE_AI_API_KEY", "OPENCODE_*"),
    set_env={
        "OPENCODE_PERMISSION": json.dumps(
            dict.fromkeys(("edit", "bash", "webfetch", "websearch"), "ask")
        ),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    },
    network=(*PROVIDER_HOSTS, *OPENAI_HOSTS, "opencode.ai", "models.dev", "*.githubcopilot.com"),
)
_CODEX = AgentSpec(
    name="codex",
    acp="codex-acp",
    acp_mode="read-only",
    env=("OPENAI_*", "CODEX_API_KEY"),
    network=OPENAI_HOSTS,
)
_CLAUDE = AgentSpec(
    name="claude",
    acp="claude-agent-acp",
    acp_mode="default",
    env=(
        "ANTHROPIC_*",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_USE_*",
        "CLAUDE_CODE_SKIP_*_AUTH",
        "CLAUDE_CODE_*_MODEL",
        "CLAUDE_CODE_EFFORT_LEVEL",
    ),
    set_env={
        "CLAUDE_CODE_MAX_RETRIES": "4",
        "DISABLE_AUTOUPDATER": "1",
    },
    readonly_mounts=("~/Library/Keychains",),  # Where it keeps its login on macOS.
    network=ANTHROPIC_HOSTS,
)
_GEMINI = AgentSpec(
    name="gemini",
    acp="gemini --acp",
    acp_mode="default",
    env=("GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_CLOUD_*", "GOOGLE_GENAI_*", "GOOGLE_GEMINI_*"),
    network=GOOGLE_HOSTS,
)
_AIDER = AgentSpec(
    name="aider",
    command=(
        'aider --no-auto-commits --no-dirty-commits --no-gitignore --message="$CLEVERAGENTS_TASK"'
        # It has no option to keep this cache out of the repository, and so out of the change.
        " && git clean -fdxq ':/.aider.tags.cache.*'"
    ),
    set_env={
        "AIDER_YES_ALWAYS": "true",
        **dict.fromkeys(("AIDER_CHAT_HISTORY_FILE", "AIDER_INPUT_HISTORY_FILE"), "/dev/null"),
        **dict.fromkeys(
            (
                *("AIDER_ANALYTICS", "AIDER_CHECK_UPDATE", "AIDER_DETECT_URLS"),
                *("AIDER_SHOW_RELEASE_NOTES", "AIDER_SHOW_MODEL_WARNINGS"),
            ),
            "false",
        ),
    },
    env=(*PROVIDERS, "OLLAMA_API_BASE", "AIDER_*"),
    readonly_mounts=_inside(
        "~",
        *(".aider.conf.yml", ".aider.model.settings.yml", ".aider.model.metadata.json"),
        ".aider/oauth-keys.env",
    ),
    network=PROVIDER_HOSTS,
)

PRESETS = {spec.label: spec for spec in (_OPENCODE, _CODEX, _CLAUDE, _GEMINI, _AIDER)}
INSTALL_HINTS = {
    "opencode": "Install it with `npm install -g opencode-ai`.",
    "codex": "Install it with `npm install -g @agentclientprotocol/codex-acp` (Node 22 or later).",
    "claude": "Install it with `npm install -g @agentclientprotocol/claude-agent-acp`.",
    "gemini": "Install it with `npm install -g @google/gemini-cli`.",
    "aider": "Install it with `uv tool install --python 3.12 aider-chat`.",
}


def program_of(spec: AgentSpec) -> str:
    """The program that a command or ACP agent starts, to look for on the PATH."""
    words = shlex.shlex(spec.acp or spec.command or "", posix=True)
    words.whitespace_split = True
    with suppress(ValueError):  # An open quote, which the shell will report.
        return next((word for word in words if not re.match(r"\w+=", word)), "")
    return ""
