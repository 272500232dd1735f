"""The ways in which people log in to the real agents. Every key and token here is a dummy."""

import json
from pathlib import Path

import pytest

from tests.real_agents.provider import NEW_REFRESH, OLD_REFRESH, Provider, token
from tests.real_agents.setups import KEY, acp_agents, need_offline_sandbox, start, write_files
from tests.support import WAITING, files_in, need

pytestmark = pytest.mark.real_agents

EXPIRED = token(1000)
CODEX_TOKENS = {"id_token": EXPIRED, "access_token": EXPIRED, "refresh_token": OLD_REFRESH}
CLAUDE_TOKENS = {"accessToken": EXPIRED, "refreshToken": OLD_REFRESH, "expiresAt": 1000}
SUBSCRIPTIONS = {
    "opencode": (
        ".local/share/opencode/auth.json",
        {"openai": {"type": "oauth", "access": EXPIRED, "refresh": OLD_REFRESH, "expires": 1000}},
    ),
    "codex": (
        ".codex/auth.json",
        {"tokens": CODEX_TOKENS | {"account_id": "dummy"}, "last_refresh": "2020-01-01T00:00:00Z"},
    ),
    "claude": (
        ".claude/.credentials.json",
        {"claudeAiOauth": CLAUDE_TOKENS | {"scopes": ["user:inference"]}},
    ),
    "gemini": (
        ".gemini/oauth_creds.json",
        {"access_token": EXPIRED, "refresh_token": OLD_REFRESH, "expiry_date": 1000},
    ),
}


@pytest.fixture
def model(env, tmp_path):
    need_offline_sandbox()
    need("openssl")
    (tmp_path / "certificates").mkdir()
    with Provider(tmp_path / "certificates") as provider:
        env.update(provider.env)
        yield provider


def subscribe(name, env):
    """Swap the agent's key for a subscription whose token has expired. Return the login's file."""
    home, (file, login) = Path(env["HOME"]), SUBSCRIPTIONS[name]
    write_files(home, {file: json.dumps(login)})
    for variable in ("ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"):
        env.pop(variable, None)
    if name == "gemini":
        settings = home / ".gemini/settings.json"
        settings.write_text(settings.read_text().replace("gemini-api-key", "oauth-personal"))
    if name == "opencode":
        config = {"model": "openai/gpt-5.5", "provider": {"openai": {"models": {"gpt-5.5": {}}}}}
        write_files(home, {".config/opencode/opencode.json": json.dumps(config)})
    return home / file


def secrets_stored(env, *secrets):
    state = files_in(env["CLEVERAGENTS_HOME"])
    return [file for file, found in state.items() if any(each in str(found) for each in secrets)]


@acp_agents
def test_a_login_that_it_renews_is_kept(name, agent, model, cli, env):
    file = subscribe(name, env)
    start(cli, name)
    assert model.access_token in file.read_text()
    # Google's refresh tokens can be used again, so its library keeps the old one.
    assert (OLD_REFRESH if name == "gemini" else NEW_REFRESH) in file.read_text()

    cli("execute", code=None)
    assert model.renewals == 1
    assert len(model.requests) > 1
    assert model.requests[-1].headers["authorization"] == f"Bearer {model.access_token}"
    assert secrets_stored(env, model.access_token, NEW_REFRESH) == []


def codex_key_in_a_variable(home, env):
    (home / ".codex/auth.json").unlink()
    env["OPENAI_API_KEY"] = KEY


def codex_in_another_home(home, env):
    env["CODEX_HOME"] = str((home / ".codex").rename(home / "work"))


def claude_key_in_its_state(home, env):
    write_files(home, {".claude.json": json.dumps({"primaryApiKey": env.pop("ANTHROPIC_API_KEY")})})


def claude_helper_in_another_home(home, env):
    settings = {
        "apiKeyHelper": "cat ~/vault",
        "env": {"ANTHROPIC_BASE_URL": env.pop("ANTHROPIC_BASE_URL")},
    }
    files = {"vault": env.pop("ANTHROPIC_API_KEY"), "work/settings.json": json.dumps(settings)}
    write_files(home, files)
    env["CLAUDE_CONFIG_DIR"] = str(home / "work")


def gemini_key_in_a_dotenv_file(home, env):
    write_files(home, {".env": f'export GEMINI_API_KEY="{env.pop("GEMINI_API_KEY")}"\n'})


LOGINS = (
    *(codex_key_in_a_variable, codex_in_another_home, claude_key_in_its_state),
    *(claude_helper_in_another_home, gemini_key_in_a_dotenv_file),
)


@pytest.mark.parametrize(
    ("name", "log_in"), [(each.__name__.partition("_")[0], each) for each in LOGINS]
)
def test_a_common_login_works(name, log_in, agent, model, cli, env):
    log_in(Path(env["HOME"]), env)
    start(cli, name)
    assert KEY in str(model.requests[-1].headers)
    assert secrets_stored(env, KEY) == []


@pytest.mark.parametrize("name", ["claude"])
def test_claude_uses_the_model_in_the_persons_settings(name, agent, model, cli, env):
    write_files(env["HOME"], {".claude/settings.json": json.dumps({"model": "haiku"})})
    start(cli, name, code=WAITING)
    assert "haiku" in model.requests[-1].body["model"]
