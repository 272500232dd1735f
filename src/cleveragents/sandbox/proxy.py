"""An HTTP proxy that reaches only the allowed hosts, through the person's own if they have one.

A connection carries one tunnel or one request, so the host that was judged is the only one reached.
"""

import base64
import ipaddress
import os
import select
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from cleveragents.domain.network import WEB_PORTS, Endpoint

CHUNK_BYTES, CONNECT_SECONDS, MOST_RECORDED = 1 << 16, 30, 50
HOP_HEADERS = (b"host", b"connection", b"proxy-connection", b"proxy-authorization", b"upgrade")


class Proxy:
    def __init__(self, allowed: Sequence[Endpoint]) -> None:
        self._allowed = allowed
        self.asked: dict[Endpoint, bool] = {}

    def serve(self, client: socket.socket) -> None:
        reader = h11.Connection(h11.SERVER)
        with suppress(h11.ProtocolError, ValueError):
            request = next(events := _events(reader, client))
            if not isinstance(request, h11.Request):
                return
            is_tunnel, target = request.method == b"CONNECT", request.target.decode()
            url = urlsplit(f"//{target}" if is_tunnel else target)
            host, port = url.hostname or "", url.port or WEB_PORTS.get(url.scheme, 443)
            if not self._allows(wanted := Endpoint.at(host, port)):
                _refuse(client, 403, f"{wanted} is not in the sandbox's network list")
                return
            upstream = None if wanted.is_local else _persons_proxy(host, is_tunnel)
            try:
                server = _connect_to_proxy(upstream) if upstream else self._connect(wanted, port)
            except OSError as error:
                _refuse(client, 502, f"{wanted} could not be reached: {error}")
                return
            with server:
                server.settimeout(None)
                if is_tunnel and not upstream:
                    client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                else:
                    _send(server, _onward(request, url, upstream), events)
                server.sendall(reader.trailing_data[0] if is_tunnel else b"")
                join(client, server, both_ways=is_tunnel)

    def _allows(self, wanted: Endpoint) -> bool:
        is_allowed = any(each.covers(wanted) for each in self._allowed)
        if len(self.asked) < MOST_RECORDED:
            self.asked[wanted] = is_allowed
        return is_allowed

    def _connect(self, wanted: Endpoint, port: int) -> socket.socket:
        """Anyone may own a name under a wildcard, so such a name cannot stand for this machine."""
        failure = OSError("its address is one of this machine's own")
        for *_, (address, *_) in socket.getaddrinfo(wanted.host, port, type=socket.SOCK_STREAM):
            parsed = ipaddress.ip_address(address)
            parsed = getattr(parsed, "ipv4_mapped", None) or parsed
            is_near = parsed.is_loopback or parsed.is_link_local or parsed.is_unspecified
            if wanted in self._allowed or not is_near:
                try:
                    return socket.create_connection((str(address), port), CONNECT_SECONDS)
                except OSError as error:
                    failure = error
        raise failure


def join(client: socket.socket, server: socket.socket, *, both_ways: bool = True) -> None:
    """Carry bytes until the server has finished, or the client's socket is shut down."""

    def carry(source: socket.socket, target: socket.socket | None) -> None:
        with suppress(OSError):
            while data := source.recv(CHUNK_BYTES):
                if target:
                    target.sendall(data)
            if target:
                target.shutdown(socket.SHUT_WR)

    def from_client() -> None:
        carry(client, server if both_ways else None)
        with suppress(OSError, ValueError):
            hung_up = select.poll()
            hung_up.register(client, select.POLLHUP)
            hung_up.poll()
            server.shutdown(socket.SHUT_RDWR)

    for each in (client, server):
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    (other_way := threading.Thread(target=from_client, daemon=True)).start()
    carry(server, client)
    with suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)
    other_way.join()


def _events(reader: h11.Connection, client: socket.socket) -> Iterator[object]:
    while True:
        if (event := reader.next_event()) is h11.NEED_DATA:
            reader.receive_data(client.recv(CHUNK_BYTES))
        else:
            yield event


def _onward(request: h11.Request, url: SplitResult, upstream: SplitResult | None) -> h11.Request:
    headers = [(b"Host", url.netloc.rpartition("@")[2].encode())]
    headers += [(n, v) for n, v in request.headers.raw_items() if n.lower() not in HOP_HEADERS]
    if request.method != b"CONNECT":
        headers.append((b"Connection", b"close"))
    if upstream and upstream.username:
        login = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login)))
    path = url._replace(scheme="", netloc="").geturl() or "/"
    return h11.Request(
        method=request.method, target=request.target if upstream else path, headers=headers
    )


def _send(server: socket.socket, request: h11.Request, body: Iterator[object]) -> None:
    writer = h11.Connection(h11.CLIENT)
    server.sendall(writer.send(request))
    while isinstance(event := next(body), h11.Data):
        server.sendall(writer.send(event))
    server.sendall(writer.send(h11.EndOfMessage()))


def _persons_proxy(host: str, is_tunnel: bool) -> SplitResult | None:
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None  # Which spares a slow import.
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    named = proxies.get("https" if is_tunnel else "http") or proxies.get("all")
    if not named or proxy_bypass(host):
        return None
    return urlsplit(named if "://" in named else f"http://{named}")


def _connect_to_proxy(url: SplitResult) -> socket.socket:
    if url.scheme not in WEB_PORTS:
        raise OSError(f"your proxy is {url.scheme}, and a network list needs an HTTP one")
    address = (url.hostname, url.port or WEB_PORTS[url.scheme])
    server = socket.create_connection(address, CONNECT_SECONDS)
    if url.scheme == "http":
        return server
    import ssl

    return ssl.create_default_context().wrap_socket(server, server_hostname=url.hostname)


def _refuse(client: socket.socket, status: int, reason: str) -> None:
    text = " ".join(reason.split()).encode("ascii", "replace")
    head = b"HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
    client.sendall(head % (status, text, len(text) + 1) + text + b"\n")
