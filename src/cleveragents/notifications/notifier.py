"""Emptying the outbox. Any number of notifiers may share one, and none holds up a plan."""

import threading
import time
from collections.abc import Callable
from typing import Self

from msgspec.structs import replace

from cleveragents.domain.notification import Notification
from cleveragents.notifications.channels import TIMEOUT_SECONDS, DeliveryError, sender
from cleveragents.services.installation import Installation
from cleveragents.store.outbox import Delivery, OutboxTable

POLL_SECONDS = 0.5
# A delivery whose notifier died is due again after this long.
CLAIM_SECONDS = 6 * TIMEOUT_SECONDS
# A notifier that knows no address waits this long for a server, which can add the link.
HEAD_START_SECONDS = 3
LONGEST_WAIT_SECONDS = 3600
MOST_ATTEMPTS = 84


class Notifier:
    """Inside its `with` block, delivers to each configured channel on a thread of its own.

    Links lead to `url`, or else to the config's `server_url`. Raises `UsageError` at once for a
    channel that cannot work.
    """

    def __init__(self, installation: Installation, url: str | None = None) -> None:
        config = installation.user_config().config
        self._notice, self._url = installation.notice, url or config.server_url
        self._outbox = OutboxTable(installation.store.database)
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._serve, args=(name, sender(name, channel)), daemon=True)
            for name, channel in config.notifications.items()
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(TIMEOUT_SECONDS)

    def _serve(self, channel: str, send: Callable[[Notification], None]) -> None:
        behind, held_up = 0 if self._url else HEAD_START_SECONDS, False
        while not self._stopping.is_set():
            try:
                now = time.time()
                delivery = self._outbox.claim(channel, now - behind, now + CLAIM_SECONDS)
                delivered, held_up = delivery and self._deliver(channel, send, delivery), False
            except Exception as error:  # Whatever it is, the channel's later ones must still go.
                if not held_up:
                    self._notice(f"Notifications to {channel} are held up. {error}")
                delivered, held_up = False, True
            if not delivered:
                self._stopping.wait(POLL_SECONDS)

    def _deliver(
        self, channel: str, send: Callable[[Notification], None], delivery: Delivery
    ) -> bool:
        notification = delivery.notification
        try:
            send(
                replace(
                    notification,
                    url=self._url and f"{self._url.rstrip('/')}/plans/{notification.plan_id}",
                )
            )
        except DeliveryError as error:
            failed = f"Could not tell {channel} about plan {notification.plan_id}: {error}"
            if delivery.attempts < MOST_ATTEMPTS:
                wait = min(2 ** (delivery.attempts - 1), LONGEST_WAIT_SECONDS)
                self._outbox.postpone(delivery, time.time() + wait)
                self._notice(f"{failed} Trying again in {wait} s.")
                return False
            self._notice(f"{failed} Gave up after {MOST_ATTEMPTS} attempts.")
        self._outbox.delete(delivery)
        return True
