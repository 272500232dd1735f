"""The addresses that the server answers to, and what it asks of every request and response."""

from urllib.parse import urlsplit

import msgspec
from litestar.datastructures import Headers, MutableScopeHeaders
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from cleveragents.server.faults import Problem

LOOPBACK = ("localhost", "127.0.0.1", "::1")
READING = ("GET", "HEAD")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Site(msgspec.Struct, frozen=True):
    """The server listens on `port`, and people reach it at `url`."""

    url: str
    port: int

    def refusal(self, method: str, headers: Headers) -> tuple[int, Problem] | None:
        """Why a request is turned away before anyone asks who sent it."""
        host, origin = headers.get("host", ""), headers.get("origin")
        if _host_name(host) not in (*LOOPBACK, urlsplit(self.url).hostname):
            hint = "Start it with `--url`, giving the address that people use."
            return 421, Problem(f"This server does not answer to the host {host!r}.", hint)
        own = (None, self.url, f"http://{host}", f"https://{host}")
        if method not in READING and origin not in own:
            return 403, Problem("A request from another site cannot change anything here.")
        return None


def guarded(site: Site, inner: ASGIApp) -> ASGIApp:
    """`inner`, behind the site's refusals and with its headers on every response."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableScopeHeaders.from_message(message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (_refusing(site, scope) or inner)(scope, receive, send_with_headers)

    return serve


def _refusing(site: Site, scope: Scope) -> ASGIApp | None:
    # A health probe knows the server by whatever address its container was given.
    if scope["path"] == "/healthz":
        return None
    refusal = site.refusal(str(scope.get("method")), Headers.from_scope(scope))
    if "\0" in scope["path"] or b"%00" in scope["query_string"]:
        refusal = 400, Problem("The address has a NUL in it.")
    if refusal is None:
        return None
    status, problem = refusal
    body = msgspec.json.encode(problem)
    return ASGIResponse(body=body, status_code=status, media_type="application/json")


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
