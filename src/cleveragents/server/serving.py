"""The server's life: listen, run plans, deliver notifications, and stop without losing anything."""

import asyncio
import re
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import uvicorn
from litestar.types import ASGIApp

from cleveragents.config.schema import SITE_URL
from cleveragents.domain.errors import UsageError
from cleveragents.notifications.notifier import Notifier
from cleveragents.server.background import BackgroundRunner, preload_model_agent
from cleveragents.server.site import Site
from cleveragents.server.web import build
from cleveragents.services.app import CleverAgents

REQUEST_THREADS = 16
# Longer than clients and proxies keep one, or a request can cross our closing of it and be lost.
IDLE_CONNECTION_SECONDS = 130
EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(
    app: CleverAgents,
    *,
    host: str,
    port: int,
    url: str | None,
    jobs: int,
    grace_seconds: float,
    on_ready: Callable[[Site, str], None],
) -> None:
    """Serve until interrupted. `on_ready` gets the site and the link that signs its owner in."""
    if url and not re.fullmatch(SITE_URL, url):
        raise UsageError(
            f"{url!r} is not the address of a site.",
            hint="Give a scheme and a host with no path, such as https://agents.example.com.",
        )
    url = url or app.installation.user_config().config.server_url
    stopping = threading.Event()
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        port = listener.getsockname()[1]
        site = Site(url.rstrip("/").lower() if url else _own_url(host, port), port)
        server = WebServer(build(app, site, stopping), stopping)
        with (
            Notifier(app.installation, site.url),
            BackgroundRunner(app, jobs, grace_seconds),
            server.capture_signals(),  # As an exception, one could get lost in uvicorn's imports.
        ):
            on_ready(site, f"{site.url}/sign-in#{app.tokens.owner_key}")
            preload_model_agent()
            server.run([listener])


class WebServer(uvicorn.Server):
    def __init__(self, web: ASGIApp, stopping: threading.Event) -> None:
        config = uvicorn.Config(
            web,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=5,
            timeout_keep_alive=IDLE_CONNECTION_SECONDS,
        )
        super().__init__(config)
        self._stopping = stopping

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(REQUEST_THREADS))
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()  # Ends the event streams, which would otherwise be waited for.
        await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UsageError(
            f"Cannot listen on {host}, port {port}: {reason}.",
            hint="Choose another with --port or --host.",
        ) from error
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _own_url(host: str, port: int) -> str:
    host = EVERY_ADDRESS.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
