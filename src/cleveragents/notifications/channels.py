"""Sending one notification: as a signed webhook, or through Apprise."""

import hmac
import os
import time
import urllib.request
from collections.abc import Callable
from functools import partial
from http.client import HTTPException

import msgspec

from cleveragents.config.schema import Channel
from cleveragents.domain.errors import CleverAgentsError, UsageError
from cleveragents.domain.notification import Notification
from cleveragents.presentation.escaping import one_line
from cleveragents.presentation.wording import GATE_QUESTIONS

TIMEOUT_SECONDS = 10


class DeliveryError(CleverAgentsError):
    """The receiver did not take a notification. The message never holds its address."""


def sender(name: str, channel: Channel) -> Callable[[Notification], None]:
    """What sends to the channel. Raises `UsageError` if it is not set up to work."""
    key = f"`notifications.{name}`"
    if channel.webhook and channel.secret_env and not channel.apprise_env:
        return partial(_post, channel.webhook, _variable(key, channel.secret_env))
    if channel.apprise_env and not (channel.webhook or channel.secret_env):
        return _apprise(key, _variable(key, channel.apprise_env))
    raise UsageError(
        f"In config.yaml, {key} needs either `webhook` and `secret_env`, or `apprise_env`."
    )


def _variable(key: str, name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise UsageError(f"{key} needs the variable {name}, which is not set.", hint="Export it.")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would drop the body, and count that as delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _post(url: str, secret: str, notification: Notification) -> None:
    body, timestamp = msgspec.json.encode(notification), str(int(time.time()))
    signature = hmac.new(os.fsencode(secret), b"%s.%s" % (timestamp.encode(), body), "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "CleverAgents",
        "CleverAgents-Timestamp": timestamp,
        "CleverAgents-Signature": f"sha256={signature.hexdigest()}",
    }
    try:
        request = urllib.request.Request(url, body, headers)
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
    except OSError as error:
        raise DeliveryError(f"{error}.") from error
    except (HTTPException, ValueError) as error:
        raise DeliveryError(f"{type(error).__name__}.") from error


def _headline(notification: Notification) -> str:
    if notification.waiting_on:
        return f"{notification.project}: {GATE_QUESTIONS[notification.waiting_on]}"
    return f"{notification.project}: plan {notification.plan_id} {notification.event}"


def _apprise(key: str, urls: str) -> Callable[[Notification], None]:
    try:
        import apprise
    except ImportError:
        raise UsageError(
            f"{key} needs Apprise.", hint="Install CleverAgents with its `notify` extra."
        ) from None
    services = apprise.Apprise()
    if not services.add(urls):
        raise UsageError(f"Apprise cannot read the URLs of {key}.", hint="Correct the variable.")

    def send(notification: Notification) -> None:
        body = f"{one_line(notification.title)}\n{notification.url or ''}".strip()
        if not services.notify(
            body, _headline(notification), body_format=apprise.NotifyFormat.TEXT
        ):
            raise DeliveryError("Apprise could not deliver it.")

    return send
