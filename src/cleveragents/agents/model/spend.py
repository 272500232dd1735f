"""What one request cost."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.usage import RequestUsage

from cleveragents.agents.model.context import PREAMBLE_TOKENS, estimated_tokens
from cleveragents.domain.agent import Price, Spend


def spend_of(response: ModelResponse, sent: Sequence[ModelMessage], price: Price | None) -> Spend:
    """Tokens that a server does not report are estimated, and an unknown price is not zero."""
    usage = response.usage
    if not usage.input_tokens:
        usage = RequestUsage(
            input_tokens=PREAMBLE_TOKENS + estimated_tokens(sent),
            output_tokens=estimated_tokens([response]),
        )
    tokens = usage.input_tokens + usage.output_tokens
    if price:
        cost = (usage.input_tokens * price.input + usage.output_tokens * price.output) / 1e6
        return Spend(cost, tokens)
    try:
        return Spend(float(usage.cost or replace(response, usage=usage).cost().total_price), tokens)
    except (LookupError, ValueError):
        return Spend(tokens=tokens, unpriced_tokens=tokens)
