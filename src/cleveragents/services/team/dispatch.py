"""Handing plans to workers, in the transaction that makes them runnable, whoever makes it."""

from cleveragents.domain.moves import interruption
from cleveragents.domain.plan import Phase, Plan
from cleveragents.services.ledger import Ledger, Transition
from cleveragents.services.team.heartbeat import Heartbeat
from cleveragents.store.store import Store


class Dispatch:
    """On SQLite there are no workers, and this does nothing."""

    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store = store
        self.heartbeat = Heartbeat(store)
        if store.queue:
            ledger.hooks.append(self._hand_out)

    def is_for_workers(self, plan: Plan) -> bool:
        return self._store.queue is not None and plan.project.is_remote

    def runs_elsewhere(self, plan: Plan) -> bool:
        """Whether to leave the plan's phases to a worker, or to the machine with its checkout."""
        return self.is_for_workers(plan) or not self._store.owners.can_run(plan.project)

    def warning(self, plan: Plan) -> str | None:
        """Why a plan that runs elsewhere may stay queued."""
        if not self._store.owners.can_run(plan.project):
            return (
                f"The checkout of {plan.project.name} is on another machine. The plan goes on when "
                "a worker there takes it, or someone there runs `cleveragents resume`."
            )
        if self.is_for_workers(plan) and not self._store.heartbeats.workers_alive():
            return "No worker is alive, so plans stay queued. Start one with `cleveragents worker`."
        return None

    def requeue(self, transition: Transition) -> None:
        """Start again the phase that this transition found interrupted, if that is safe."""
        cut_short = transition.before
        if cut_short is None or not self.is_for_workers(cut_short):
            return
        transition.make(interruption.after(cut_short, transition.plan))
        if cut_short.phase is not Phase.APPLY and not transition.plan.fault:
            self._store.attachments.delete(cut_short.id, "memory")

    def _hand_out(self, transition: Transition) -> None:
        before, plan = transition.before, transition.plan
        if not (self._store.queue and self.runs_elsewhere(plan)):
            return
        if plan.is_runnable and not (before and before.is_runnable):
            self._store.queue.add(plan)
        elif self._store.owners.is_mine(plan.owner):
            self.heartbeat.start()
