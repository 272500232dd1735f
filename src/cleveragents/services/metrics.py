"""Prometheus metrics: what this process has done, and where the whole installation stands."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from cleveragents.domain.errors import StorageError
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Ledger, Transition
from cleveragents.store.plans import OPEN, Standing
from cleveragents.store.store import Store

PHASE_SECONDS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)


def measure(installation: Installation, ledger: Ledger) -> CollectorRegistry:
    """Start counting this process's transitions. The rest is read at each scrape."""
    store, registry = installation.store, CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Standings(store))
    events = Counter(
        "cleveragents_events", "Events that this process logged.", ["kind"], registry=registry
    )
    phases = Histogram(
        "cleveragents_phase_seconds",
        "How long this process owned a phase.",
        ["phase"],
        buckets=PHASE_SECONDS,
        registry=registry,
    )
    began: dict[str | None, float] = {}

    def count(transition: Transition) -> None:
        before, plan = transition.before, transition.plan
        for event in transition.events:
            events.labels(event.kind).inc()
        if before is None or before.state.owner == plan.state.owner:
            return
        if since := began.pop(before.state.owner, None):
            phases.labels(before.phase).observe(time.monotonic() - since)
        for taken_away in [owner for owner in list(began) if not store.owners.is_mine(owner)]:
            began.pop(taken_away, None)
        if plan.state.owner:
            began[plan.state.owner] = time.monotonic()

    ledger.listeners.append(count)
    return registry


class _Standings(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            gauges = list(self._read())
        except StorageError:
            gauges = []
        yield GaugeMetricFamily("cleveragents_database_up", "1 if it answered.", bool(gauges))
        yield from gauges

    def _read(self) -> Iterator[GaugeMetricFamily]:
        store = self._store
        plans = GaugeMetricFamily("cleveragents_plans", "Unfinished plans.", labels=["standing"])
        for standing in OPEN:
            plans.add_metric([standing], store.plans.count(standing))
        yield plans
        since = store.plans.unchanged_since(Standing.RUNNABLE)
        yield GaugeMetricFamily(
            "cleveragents_queue_age_seconds",
            "How long the longest-queued plan has been ready to run.",
            max(0, time.time() - since) if since else 0,
        )
        if store.queue:
            alive = store.heartbeats.workers_alive()
            yield GaugeMetricFamily("cleveragents_workers", "Workers that are alive.", alive)
