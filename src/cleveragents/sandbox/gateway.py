"""A command's only way out: the local ports that it was granted, and a proxy for its hosts."""

import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Self

from cleveragents.domain.network import LOCALHOST, Endpoint
from cleveragents.sandbox import proxy

PROXY_PORT_INSIDE = 61999  # Above the ports that Linux hands out by itself.
MOST_CONNECTIONS = 256


class Gateway:
    """Serves one command, and closes every connection when it ends.

    A command `with_own_loopback` sends us its listening sockets through `handover_fd`. Any other
    reaches local ports directly, and the proxy on a port of the host's.
    """

    def __init__(self, endpoints: Sequence[Endpoint], *, with_own_loopback: bool) -> None:
        self._proxy, self._closing = proxy.Proxy(endpoints), ExitStack()
        self._open: set[socket.socket] = set()
        self._room = threading.Semaphore(MOST_CONNECTIONS)
        self.handover_fd: int | None = None
        if with_own_loopback:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self.handover_fd = self._closing.enter_context(theirs).fileno()
            self.proxy_port = PROXY_PORT_INSIDE
            self._start(ours, self._receive_listeners)
        else:
            listener = socket.create_server(("127.0.0.1", 0))
            self.proxy_port = listener.getsockname()[1]
            self._start(listener, partial(self._accept, serve=self._proxy.serve))
        local = (each.port for each in endpoints if each.is_local and each.port)
        self.ports = list(dict.fromkeys((self.proxy_port, *local)))

    @property
    def asked(self) -> dict[Endpoint, bool]:
        """Each host that the command asked the proxy for, and whether it was allowed."""
        return dict(self._proxy.asked)

    def forget_asked(self) -> None:
        self._proxy.asked.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()
        for each in list(self._open):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _receive_listeners(self, handover: socket.socket) -> None:
        while (message := socket.recv_fds(handover, 2, 1))[1]:
            port = int.from_bytes(message[0])
            serve = self._proxy.serve if port == self.proxy_port else partial(_forward, port=port)
            if port in self.ports:
                self._start(socket.socket(fileno=message[1][0]), partial(self._accept, serve=serve))

    def _accept(self, listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
        def serve_and_make_room(client: socket.socket) -> None:
            try:
                serve(client)
            finally:
                self._room.release()

        while self._room.acquire():
            self._start(listener.accept()[0], serve_and_make_room)

    def _start(self, source: socket.socket, work: Callable[[socket.socket], None]) -> None:
        def run() -> None:
            with source, suppress(OSError):
                work(source)
            self._open.discard(source)

        self._open.add(source)
        threading.Thread(target=run, daemon=True).start()


def _forward(client: socket.socket, port: int) -> None:
    with socket.create_connection((LOCALHOST, port)) as server:
        proxy.join(client, server)
