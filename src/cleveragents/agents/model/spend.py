"""What one request cost."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.usage import RequestUsage

from cleveragents.agents.model.context import PREAMBLE_TOKENS, estimated_tokens
from cleveragents.domain.agent import Price, Spend

CACHE_READ_SHARE = 0.1  # About what providers charge for a token that their cache held.


def spend_of(response: ModelResponse, sent: Sequence[ModelMessage], price: Price | None) -> Spend:
    """Tokens that a server does not report are estimated, and an unknown price is not zero."""
    usage = response.usage
    if not usage.input_tokens:
        usage = RequestUsage(
            input_tokens=PREAMBLE_TOKENS + estimated_tokens(sent),
            output_tokens=estimated_tokens([response]),
        )
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    tokens = usage.input_tokens + usage.output_tokens - read + round(read * CACHE_READ_SHARE)
    if price:
        rates = (price.input, price.output, price.cache_read, price.cache_write)
        counts = (usage.input_tokens - read - written, usage.output_tokens, read, written)
        costs = (n * (price.input if r is None else r) for n, r in zip(counts, rates, strict=True))
        return Spend(sum(costs) / 1e6, tokens)
    try:
        return Spend(float(usage.cost or replace(response, usage=usage).cost().total_price), tokens)
    except (LookupError, ValueError):
        return Spend(tokens=tokens, unpriced_tokens=tokens)
