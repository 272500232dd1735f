"""What every request to a model asks for, besides the conversation."""

from typing import Any, cast

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from cleveragents.domain.agent import AgentSpec

# Any byte ends a silence, a ping too. A local model sends none while it reads a long prompt.
SILENCE_SECONDS = 600.0
CONNECT_SECONDS = 10.0
OWN_APIS = ("openai", "openai-responses", "openai-chat")


def settings_for(spec: AgentSpec, model: Model) -> ModelSettings:
    """The SDKs do not retry: `Connection` does, where the plan's limits hold."""
    settings: dict[str, Any] = {"max_retries": 0, "cache": True, "timeout": SILENCE_SECONDS}
    if model.system in ("openai", "anthropic"):
        settings["timeout"] = httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS)
    if (spec.model or "").partition(":")[0] in OWN_APIS:
        settings["openai_store"] = False
    # OpenAI's chat completions refuse tools together with an effort for some models.
    is_chat = type(model).__name__ == "OpenAIChatModel"
    if is_chat and spec.effort:
        settings["openai_reasoning_effort"] = "none" if spec.effort == "off" else spec.effort
    elif spec.effort == "off":
        settings["thinking"] = False
    elif spec.effort or (model.profile.get("supports_thinking") and not is_chat):
        settings |= {"thinking": spec.effort or True, "thinking_summary": True}
    return cast(ModelSettings, settings)
