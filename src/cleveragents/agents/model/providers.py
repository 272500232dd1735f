"""From a model's name to pydantic-ai's model for it. Only the SDK that it needs is imported."""

import os
import ssl
from collections.abc import Callable
from functools import cache, partial
from inspect import iscoroutinefunction
from typing import Any

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from cleveragents.domain.agent import AgentSpec
from cleveragents.domain.errors import AgentError

NAMING = "Name a model as PROVIDER:NAME, or give a server's address as its base URL."
OLLAMA_URL = "http://localhost:11434/v1"
CHAT_PROVIDERS = ("openai-chat", "ollama", "openrouter")
PROTOCOL_HEADERS = frozenset(
    {"host", "connection", "user-agent", "accept", "accept-encoding"}
    | {"content-type", "content-length", "content-encoding", "anthropic-version", "anthropic-beta"}
)
# The SDKs insist on a key, and look in the environment when given none. This one is never sent.
PLACEHOLDER_KEY = "unused"
LOOPBACK = ("localhost", "127.0.0.1", "[::1]", "0.0.0.0")
# Those that read a base URL from the environment, which may be this machine's.
MAY_BE_LOCAL = ("openai", "openai-chat", "openai-responses", "anthropic", "ollama")
TIMEOUT = httpx2.Timeout(600, connect=5)


def load_model(spec: AgentSpec) -> Model:
    """The model that `spec` names. Nothing is sent yet."""
    name, key = spec.model or "", _named_key(spec)
    provider = name.partition(":")[0]
    if spec.base_url:
        return _at_address(name, spec.base_url, key)
    if provider == "ollama" and not os.environ.get("OLLAMA_BASE_URL"):
        return _at_address(name, OLLAMA_URL, key)
    if provider == name:
        raise AgentError(f"The model {name!r} names no provider.", hint=NAMING)
    if provider == "claude-agent":
        raise AgentError(
            f"{name} would run outside the sandbox.", hint="Use the agent named claude."
        )
    try:
        return infer_model(name, partial(_provider, key=key))
    except ImportError as error:
        extra = "cleveragents[google]" if provider.startswith("google") else None
        raise AgentError(
            f"The library for {provider} models is not installed.",
            hint=f"Install `{extra}`." if extra else str(error),
        ) from None
    except (UserError, ValueError, TypeError) as error:
        # What follows the variable's name is advice for Python callers.
        reason, is_about_a_key, _ = str(error).partition(" or pass it via")
        raise AgentError(
            f"{name} has no key." if is_about_a_key else f"{reason.rstrip('.?')}.",
            hint=f"{reason}." if is_about_a_key else NAMING,
        ) from None


async def close_model(model: Model) -> None:
    """End the model's connections. pydantic-ai leaves open a client that it was given."""
    async with model:
        close = model.provider and getattr(model.provider.client, "close", None)
        if iscoroutinefunction(close):
            await close()


def keys_in_reach(spec: AgentSpec) -> tuple[str, ...]:
    """The providers' keys in this process's environment. Short stand-ins are not secrets."""
    keys = (
        value.strip()
        for name, value in os.environ.items()
        if name == spec.api_key_env or name.endswith(("_API_KEY", "_AUTH_TOKEN"))
    )
    return tuple(key for key in keys if len(key) >= 8)


def _named_key(spec: AgentSpec) -> str | None:
    if spec.api_key_env is None:
        return None
    if key := os.environ.get(spec.api_key_env, "").strip():
        return key
    raise AgentError(
        f"{spec.model} has no key.", hint=f"Set the `{spec.api_key_env}` environment variable."
    )


def http_client(**options: Any) -> httpx2.AsyncClient:
    """It goes through the person's proxy, except to this machine."""
    direct: dict[str, None] = {f"all://{host}": None for host in LOOPBACK}
    try:
        return httpx2.AsyncClient(timeout=TIMEOUT, verify=_certificates(), mounts=direct, **options)
    except (ValueError, httpx2.InvalidURL):
        raise AgentError(
            "One of the proxy variables in the environment cannot be used.",
            hint="Begin it with http://, https:// or socks5://.",
        ) from None


def _provider(name: str, key: str | None) -> Provider[Any]:
    options: dict[str, Any] = {"api_key": key} if key else {}
    if name in MAY_BE_LOCAL:
        options["http_client"] = http_client()
    create: Callable[..., Provider[Any]] = infer_provider_class(name)
    return create(**options) if options else infer_provider(name)


def _at_address(name: str, url: str, key: str | None) -> Model:
    if not _is_web_address(url):
        raise AgentError(f"{url!r} is not a web address.", hint=f"Write it like {OLLAMA_URL}.")
    provider, _, model = name.partition(":")
    if provider == "anthropic":
        return _anthropic(model, url, {"x-api-key": key} if key else {})

    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    client = _client({"authorization": f"Bearer {key}"} if key else {})
    options: dict[str, Any] = {"base_url": url, "api_key": PLACEHOLDER_KEY, "http_client": client}
    if provider in ("openai", "openai-responses"):
        return OpenAIResponsesModel(model, provider=OpenAIProvider(**options))
    return OpenAIChatModel(
        # A local model's own name may hold a colon, as `qwen3:8b` does.
        model if provider in CHAT_PROVIDERS else name,
        provider=OpenAIProvider(**options)
        if provider == "openai-chat"
        else OpenAICompatibleProvider("openai-compatible", **options),
        profile=OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True),
    )


def _is_web_address(url: str) -> bool:
    try:
        return httpx2.URL(url).scheme in ("http", "https")
    except httpx2.InvalidURL:
        return False


def _anthropic(model: str, url: str, credentials: dict[str, str]) -> Model:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(
        base_url=url.rstrip("/").removesuffix("/v1"),  # The SDK adds the version itself.
        api_key=PLACEHOLDER_KEY,
        http_client=_client(credentials),
    )
    return AnthropicModel(model, provider=provider)


def _client(credentials: dict[str, str]) -> httpx2.AsyncClient:
    """A client that sends these credentials and none that an SDK found in the environment."""

    async def keep_to_the_protocol(request: httpx2.Request) -> None:
        for name in set(request.headers) - PROTOCOL_HEADERS:
            del request.headers[name]
        request.headers.update(credentials)

    return http_client(event_hooks={"request": [keep_to_the_protocol]})


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them takes longer than a local model's reply, so a process does it once."""
    return httpx2.create_ssl_context()
