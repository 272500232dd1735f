"""Reading plans, and the one way to change them: an update and its events, in one transaction."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Concatenate, NamedTuple, ParamSpec

import msgspec
from msgspec.structs import replace

from cleveragents.domain.errors import PlanError, UnknownPlanError, UsageError, listed
from cleveragents.domain.event import Event
from cleveragents.domain.formatting import counted
from cleveragents.domain.moves.move import Move
from cleveragents.domain.plan import Plan
from cleveragents.store.store import Store

P = ParamSpec("P")

ID_LENGTH = 12


class LostPlanError(PlanError):
    """The plan was cancelled, paused or given to another runner, while this one owned it."""


class Output(NamedTuple):
    """The end of what a plan's agent and checks printed, and how many characters there were."""

    total: int = 0
    tail: str = ""

    def since(self, seen: int) -> str:
        return self.tail[-(self.total - seen) :] if self.total > seen else ""


class Transition:
    """A plan being changed, by moves alone. `before` is None if it is being created."""

    def __init__(self, before: Plan | None, plan: Plan) -> None:
        self.before, self._plan = before, plan
        self.events: list[Event] = []
        self.now = time.time()

    @property
    def plan(self) -> Plan:
        return self._plan

    def make(
        self, move: Callable[Concatenate[Plan, P], Move], *arguments: P.args, **named: P.kwargs
    ) -> None:
        plan, event = move(self._plan, *arguments, **named)
        self._plan = replace(plan, updated_at=self.now)
        if event:
            self.events.append(event)


class Ledger:
    """`hooks` run inside each transition's transaction, and `listeners` once it has committed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.hooks: list[Callable[[Transition], None]] = []
        self.listeners: list[Callable[[Transition], None]] = []

    def get(self, plan_id: str) -> Plan:
        """The plan with that id, or with that unique prefix of one."""
        return self._load(plan_id, lock=False)

    def events(self, plan_id: str, after: int = 0) -> list[Event]:
        return self._store.events.of_plan(self._full_id(plan_id), after)

    def output(self, plan_id: str) -> Output:
        stored = self._store.attachments.get(self._full_id(plan_id), "output")
        return msgspec.json.decode(stored, type=Output) if stored else Output()

    def check_output(self, plan_id: str, number: int) -> str:
        """All that one of the plan's checks printed in its latest run. They count from 1."""
        import zlib

        plan = self.get(plan_id)
        if not 1 <= number <= len(plan.checks):
            raise UsageError(
                f"Plan {plan.id} has {counted(len(plan.checks), 'check')}, counted from 1."
            )
        check = plan.checks[number - 1]
        stored = self._store.attachments.get(plan.id, f"check {check.output_id}")
        return zlib.decompress(stored).decode() if stored else check.output

    def create(self, plan: Plan, event: Event) -> Plan:
        transition = Transition(None, plan)
        transition.events.append(event)
        with self._store.database.transaction():
            self._store.plans.insert(plan)
            self._record(transition)
        self._announce(transition)
        return plan

    @contextmanager
    def open(self, plan_id: str, owner: str | None = None) -> Iterator[Transition]:
        """Change a plan, while nobody else can. A runner gives its `owner`, and may be refused."""
        with self._store.database.transaction():
            before = self._load(plan_id, lock=True)
            if owner and before.state.owner != owner:
                raise LostPlanError(f"Plan {before.id} is no longer this runner's.")
            transition = Transition(before, before)
            yield transition
            if transition.plan is before:
                return
            self._store.plans.update(transition.plan)
            self._record(transition)
        if before.state.owner and before.state.owner != transition.plan.state.owner:
            self._store.owners.release(before.state.owner)
        self._announce(transition)

    def _record(self, transition: Transition) -> None:
        self._store.events.append(transition.plan.id, transition.now, transition.events)
        for hook in self.hooks:
            hook(transition)

    def _announce(self, transition: Transition) -> None:
        for listener in list(self.listeners):
            listener(transition)

    def _load(self, plan_id: str, *, lock: bool) -> Plan:
        if plan := self._store.plans.get(self._full_id(plan_id), lock=lock):
            return plan
        raise _unknown(plan_id)

    def _full_id(self, given: str) -> str:
        prefix = given.strip().lower()
        if not re.fullmatch("[0-9a-f]+", prefix):
            raise _unknown(given)
        matches = (
            [prefix] if len(prefix) >= ID_LENGTH else self._store.plans.ids_starting(prefix, 6)
        )
        if not matches:
            raise _unknown(given)
        if len(matches) > 1:
            raise UsageError(
                f"Several plans begin with {given}: {listed(matches)}.", hint="Give more of the id."
            )
        return matches[0]


def _unknown(plan_id: str) -> UnknownPlanError:
    return UnknownPlanError(
        f"There is no plan {plan_id!r}.",
        terminal_hint="Run `cleveragents list --all` to see the plans.",
    )
