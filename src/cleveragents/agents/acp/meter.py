"""From an agent's reports of usage to what the plan has spent."""

from typing import TypeVar

from acp import schema

from cleveragents.agents.acp.memory import Memory
from cleveragents.domain.agent import Spend

Report = schema.Usage | schema.SessionUpdateTokenUsage | schema.UsageUpdate
N = TypeVar("N", int, float)


class Meter:
    """Counts one turn. An agent may report the same tokens in three ways: the highest holds."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._by_report: dict[type, int] = {}
        self._tokens = 0

    def read(self, report: Report) -> Spend:
        """What this report adds to those before it."""
        cost_usd, tokens = 0.0, 0
        match report:
            case schema.Usage():
                tokens = report.total_tokens
            case schema.SessionUpdateTokenUsage():
                tokens = report.usage.total_tokens
            case schema.UsageUpdate():
                cost_usd, tokens = self._more_cost_usd(report), self._more_tokens(report)
        self._by_report[type(report)] = self._by_report.get(type(report), 0) + tokens
        counted, self._tokens = self._tokens, max(self._by_report.values())
        return Spend(cost_usd, self._tokens - counted)

    def unpriced(self) -> Spend:
        """The turn's tokens, if the agent has put no price on its session."""
        return Spend(unpriced_tokens=0 if self._memory.session_cost_usd else self._tokens)

    def _more_cost_usd(self, report: schema.UsageUpdate) -> float:
        if not (report.cost and report.cost.currency == "USD" and report.cost.amount > 0):
            return 0.0
        before, self._memory.session_cost_usd = self._memory.session_cost_usd, report.cost.amount
        return _rise(before, report.cost.amount)

    def _more_tokens(self, report: schema.UsageUpdate) -> int:
        if not (usage := report.cumulative_usage):
            return 0
        before, self._memory.session_tokens = self._memory.session_tokens, usage.total_tokens
        return _rise(before, usage.total_tokens)


def _rise(before: N, total: N) -> N:
    """A running total that fell has been started again from nothing."""
    return total - before if total >= before else total
