"""Which agent a plan uses."""

import os
import shutil

import msgspec
from msgspec.structs import replace

from cleveragents.agents.presets import INSTALL_HINTS, PRESETS, program_of
from cleveragents.agents.registry import plugin_names
from cleveragents.config.files import ConfigFile
from cleveragents.config.schema import Config
from cleveragents.domain.agent import AgentKind, AgentSpec
from cleveragents.domain.errors import UsageError, unknown_name

KEY_EXAMPLES = {
    "ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-5",
    "OPENAI_API_KEY": "openai:MODEL",
    "GEMINI_API_KEY": "google:MODEL",
    "GOOGLE_API_KEY": "google:MODEL",
    "OPENROUTER_API_KEY": "openrouter:MODEL",
}
# With any one of a provider's variables set, its model may work. Another server may need no key.
PROVIDER_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"),
    **dict.fromkeys(
        ("openai", "openai-chat", "openai-responses"), ("OPENAI_API_KEY", "OPENAI_BASE_URL")
    ),
    "google": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "openrouter": ("OPENROUTER_API_KEY",),
}


def named_agent(name: str, file: ConfigFile) -> AgentSpec:
    """A configured agent, a preset, a plugin or a model. Config overrides a preset key by key."""
    config = file.config
    own, preset = config.agents.get(name), PRESETS.get(name)
    if own is None and preset is None:
        if ":" in name:
            return AgentSpec(model=name)
        if name in (plugins := plugin_names()):
            return AgentSpec(name=name, plugin=name)
        raise unknown_name("agent", name, {*config.agents, *PRESETS, *plugins})
    fields = msgspec.to_builtins(preset or AgentSpec())
    if own:
        kept = {
            key: value
            for key, value in fields.items()
            if not own.kinds or key not in list(AgentKind)
        }
        fields = kept | {key: getattr(own, key) for key in file.document["agents"][name]}
        fields["set_env"] = (preset.set_env if preset else {}) | own.set_env
    spec = msgspec.convert(fields | {"name": name}, AgentSpec)
    if len(spec.kinds) != 1:
        raise UsageError(
            f"In config.yaml, `agents.{name}` needs exactly one of: {', '.join(AgentKind)}."
        )
    return spec


def with_model(spec: AgentSpec, model: str) -> AgentSpec:
    """A named agent, on the model that the person chose for it."""
    if spec.kind is AgentKind.ACP:
        return replace(spec, acp_model=model)
    if spec.name == "aider" and spec.kind is AgentKind.COMMAND:
        return replace(spec, set_env=spec.set_env | {"AIDER_MODEL": model})
    raise UsageError(
        f"The model of the agent {spec.label} cannot be chosen for one plan.",
        hint="Give only the agent or only the model.",
    )


def require_key(spec: AgentSpec) -> None:
    """Fail before any work if a built-in model's key is known to be missing on this machine."""
    provider, is_named, _ = (spec.model or "").partition(":")
    usual = PROVIDER_VARIABLES.get(provider, ()) if is_named and not spec.base_url else ()
    names = (spec.api_key_env,) if spec.api_key_env else usual
    if names and not any(os.environ.get(name, "").strip() for name in names):
        raise UsageError(
            f"{spec.model} has no key.", hint=f"Set the `{names[0]}` environment variable."
        )


def require_installed(spec: AgentSpec) -> None:
    """Fail before any work if a preset's program is not on this machine."""
    if spec.name in PRESETS and spec.kind in (AgentKind.COMMAND, AgentKind.ACP):
        program = program_of(spec)
        if not shutil.which(program):
            raise UsageError(f"`{program}` is not on your PATH.", hint=INSTALL_HINTS[spec.name])


def installed_presets() -> list[str]:
    return [name for name, spec in PRESETS.items() if shutil.which(program_of(spec))]


def keys_present() -> list[str]:
    return [name for name in KEY_EXAMPLES if os.environ.get(name)]


def no_agent(config: Config) -> UsageError:
    """The error for a plan with no agent, listing what this machine offers."""
    offers = [f"--agent {name}" for name in dict.fromkeys([*config.agents, *installed_presets()])]
    offers += [f"--model {KEY_EXAMPLES[name]}  ({name} is set)" for name in keys_present()]
    found = "Found here:" if offers else "No agent and no API key was found here. You can use:"
    offers = offers or [f"--agent {'|'.join(PRESETS)}", "--model PROVIDER:NAME, with its key set"]
    lines = "".join(f"\n  {offer}" for offer in (*offers, "--command 'any shell command'"))
    return UsageError(
        "No agent is named.",
        hint="Choose one, or set `core.agent` in the configuration.",
        terminal_hint=f"{found}{lines}\n"
        "Add one of those options, or run `cleveragents config set core.agent NAME`.",
    )
