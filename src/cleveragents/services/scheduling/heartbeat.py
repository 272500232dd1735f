"""Telling other machines that this process still lives, and so may keep its plans."""

import threading
from contextlib import suppress

from cleveragents.domain.errors import StorageError
from cleveragents.store.store import Store

DEAD_AFTER_SECONDS = 30.0
BEATS_BEFORE_DEAD = 6


class Heartbeat:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._stopped = threading.Event()
        self._started = threading.Lock()

    def start(
        self, dead_after_seconds: float = DEAD_AFTER_SECONDS, *, is_worker: bool = False
    ) -> None:
        """Beat now, and go on until `stop`. Only the first call counts."""

        def beat() -> None:
            process = self._store.owners.process
            self._store.heartbeats.beat(process, dead_after_seconds, is_worker=is_worker)

        def go_on() -> None:
            while not self._stopped.wait(dead_after_seconds / BEATS_BEFORE_DEAD):
                with suppress(StorageError):
                    beat()

        if self._started.acquire(blocking=False):
            threading.Thread(target=go_on, name="heartbeat", daemon=True).start()
            beat()

    def stop(self) -> None:
        if self._started.locked() and not self._stopped.is_set():
            self._stopped.set()
            with suppress(StorageError):
                self._store.heartbeats.end(self._store.owners.process)
