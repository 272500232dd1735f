"""Who is behind a request: a bearer token, or a browser that has signed in.

A browser holds a random proof in its storage, and the hash of that proof in a cookie. Reading takes
the cookie, and changing anything takes the proof too. Storage belongs to one origin, whereas a
cookie also goes to every other port of the host, where an agent's code may be listening.
"""

import hashlib
import secrets
from typing import Any

from litestar import Request, Response, post
from litestar.concurrency import sync_to_thread
from litestar.connection import ASGIConnection
from litestar.datastructures import Cookie
from litestar.di import NamedDependency
from litestar.exceptions import NotAuthorizedException
from litestar.handlers import BaseRouteHandler
from litestar.params import JSONBody
from msgspec import Struct

from cleveragents.domain.access import Caller
from cleveragents.server.site import READING, Site
from cleveragents.services.app import CleverAgents
from cleveragents.services.team.desk import Desk
from cleveragents.services.team.tokens import SIGN_IN_SECONDS

Connection = ASGIConnection[Any, Any, Any, Any]
AnyRequest = Request[Any, Any, Any]
CallersDesk = NamedDependency[Desk]

PUBLIC = {"public": True}
PROOF_HEADER = "CleverAgents-Proof"


class SignIn(Struct, frozen=True, forbid_unknown_fields=True):
    secret: str


def app_of(connection: Connection) -> CleverAgents:
    app: CleverAgents = connection.app.state.app
    return app


def identify(connection: Connection) -> Caller | None:
    tokens, headers = app_of(connection).tokens, connection.headers
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return tokens.holder(secret.strip())
    session = _session(connection)
    proven = _session_of(headers.get(PROOF_HEADER, "")) == session
    return (
        tokens.signed_in(session) if proven or connection.scope.get("method") in READING else None
    )


async def require_caller(connection: Connection, handler: BaseRouteHandler) -> None:
    """The guard on every route. Only one that is marked `PUBLIC` needs no caller."""
    if not handler.opt.get("public"):
        connection.scope["user"] = await sync_to_thread(identify, connection)
        if connection.user is None:
            raise NotAuthorizedException("Sign in, or send `Authorization: Bearer TOKEN`.")


async def desk_of(request: AnyRequest) -> Desk:
    return Desk(app_of(request), request.user)


@post("/sign-in", opt=PUBLIC, status_code=200, sync_to_thread=True)
def sign_in(request: AnyRequest, data: JSONBody[SignIn]) -> Response[dict[str, str]]:
    proof = secrets.token_urlsafe()
    if not app_of(request).tokens.sign_in(data.secret.strip(), _session_of(proof)):
        raise NotAuthorizedException(
            "That token is unknown or revoked, or that link is from an earlier start of the server."
        )
    cookie = _cookie(request, _session_of(proof), SIGN_IN_SECONDS)
    return Response({"proof": proof}, cookies=[cookie])


@post("/sign-out", status_code=200, sync_to_thread=True)
def sign_out(request: AnyRequest) -> Response[dict[str, str]]:
    app_of(request).tokens.sign_out(_session(request))
    return Response({"proof": ""}, cookies=[_cookie(request, "", 0)])


def _session(connection: Connection) -> str:
    return connection.cookies.get(connection.app.state.site.cookie, "")


def _session_of(proof: str) -> str:
    return hashlib.sha256(proof.encode()).hexdigest()


def _cookie(request: AnyRequest, value: str, seconds: int) -> Cookie:
    site: Site = request.app.state.site
    secure = request.headers.get("origin", site.url).startswith("https:")
    return Cookie(
        site.cookie, value=value, max_age=seconds, httponly=True, samesite="lax", secure=secure
    )
