"""Ollama's real context window. It drops the start of a longer prompt, and does not say so."""

from contextlib import suppress

import httpx2

from cleveragents.agents.model.providers import http_client
from cleveragents.domain.errors import AgentError

SMALLEST_WINDOW_TOKENS = 8_000


async def ollama_window(base_url: str, model: str) -> int | None:
    """None if the server does not answer as Ollama does. It tells only of a loaded model."""
    root = base_url.rstrip("/").removesuffix("/v1")
    with suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
        async with http_client() as client:
            await client.post(f"{root}/api/generate", json={"model": model})
            loaded = (await client.get(f"{root}/api/ps")).json()["models"]
        windows = {each["name"].removesuffix(":latest"): each for each in loaded}
        window = int(windows[model.removesuffix(":latest")]["context_length"])
        if window < SMALLEST_WINDOW_TOKENS:
            raise AgentError(
                f"Ollama gives {model} a context window of {window:,} tokens, too few to work in.",
                hint="Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more, then retry.",
            )
        return window
    return None
