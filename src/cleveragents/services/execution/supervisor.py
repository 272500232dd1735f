"""What a running agent talks to: its gates, its limits, and its durable memory."""

import time

from msgspec.structs import replace

from cleveragents.domain.agent import Spend
from cleveragents.domain.event import AGENT, EventKind
from cleveragents.domain.gate import Reply, Step
from cleveragents.domain.moves import work
from cleveragents.services.gatekeeper import Gatekeeper
from cleveragents.services.lease import Lease
from cleveragents.services.ledger import Transition
from cleveragents.store.store import Store

STEP_CHARS = 500


class PlanSupervisor:
    """The runner's side of `agents.job.Supervisor`. Time spent waiting for a person is free."""

    def __init__(self, store: Store, gatekeeper: Gatekeeper, lease: Lease) -> None:
        self._store, self._gatekeeper, self._lease = store, gatekeeper, lease
        self._clock: float | None = time.monotonic()

    def ask(self, step: Step) -> Reply:
        with self._lease.open() as transition:
            self._charge(transition, Spend())
            if transition.plan.controls.paused or transition.plan.state.question:
                return Reply("wait")
            if reply := _take_answer(transition, step):
                return reply
            answer_to_another = transition.plan.work.answered_step
            self._gatekeeper.act_on(
                transition, self._gatekeeper.judge_step(transition.plan, step), step
            )
            if reply := _take_answer(transition, step):
                transition.make(work.keep_answer, answer_to_another)
                return reply
        self._clock = None
        try:
            self._lease.watcher.question(self._lease.plan)
        finally:
            self._clock = time.monotonic()
        with self._lease.open() as transition:
            return _take_answer(transition, step) or Reply("wait")

    def may_go_on(self) -> bool:
        self._lease.raise_if_stopped()
        plan = self._lease.plan
        if self.seconds_left() <= 0:
            raise plan.controls.limits.out_of_time()
        if reached := plan.controls.limits.reached(plan.spend):
            raise reached
        return not plan.controls.paused and not self._lease.watcher.winding_down()

    def should_stop(self) -> bool:
        return self._lease.should_stop() or self.seconds_left() <= 0

    def seconds_left(self) -> float:
        plan = self._lease.plan
        used = plan.spend.seconds - plan.work.seconds_before_retry + self._uncharged_seconds()
        return plan.controls.limits.timeout_seconds - used

    def output(self, text: str) -> None:
        self._lease.output(text)

    def notice(self, message: str) -> None:
        self._lease.log(EventKind.NOTICE, message)

    def record(
        self, *, spend: Spend | None = None, step: str | None = None, memory: bytes | None = None
    ) -> None:
        with self._lease.open() as transition:
            self._charge(transition, (spend or Spend()) + Spend(steps=step is not None))
            if step is not None:
                transition.make(work.log, EventKind.STEP, step[:STEP_CHARS], AGENT)
            if memory is not None:
                self._store.attachments.put(transition.plan.id, "memory", memory)

    def _charge(self, transition: Transition, spend: Spend) -> None:
        elapsed = Spend(seconds=self._uncharged_seconds())
        self._clock = self._clock and time.monotonic()
        transition.make(work.charge, spend + elapsed)

    def _uncharged_seconds(self) -> float:
        return time.monotonic() - self._clock if self._clock else 0


def _take_answer(transition: Transition, step: Step) -> Reply | None:
    """The answer on record for exactly this step, whatever its reason, which taking uses up."""
    answered = transition.plan.work.answered_step
    if answered is None or replace(answered[0], reason=step.reason) != step:
        return None
    transition.make(work.keep_answer, None)
    return answered[1]
