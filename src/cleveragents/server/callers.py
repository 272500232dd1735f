"""Who is behind a request, going by its bearer secret: a token's, or a browser's sign-in's.

There is no cookie. A browser would send one to every other port of the host, where an agent's code
may be listening, and with requests that other sites make. Its storage belongs to one origin.
"""

from typing import Any

from litestar import Request, post
from litestar.concurrency import sync_to_thread
from litestar.connection import ASGIConnection
from litestar.di import NamedDependency
from litestar.exceptions import NotAuthorizedException
from litestar.handlers import BaseRouteHandler
from litestar.params import JSONBody
from msgspec import Struct

from cleveragents.domain.access import Caller
from cleveragents.domain.plan import Plan
from cleveragents.presentation.next_steps import plan_hint
from cleveragents.presentation.view import PlanView, view
from cleveragents.services.app import CleverAgents

Connection = ASGIConnection[Any, Any, Any, Any]
AnyRequest = Request[Any, Any, Any]

PUBLIC = {"public": True}


class Session:
    """The services, and who is calling them."""

    def __init__(self, app: CleverAgents, caller: Caller) -> None:
        self.app, self.caller, self.allowed = app, caller, app.queries.allowed_to(caller)

    def view(self, plan: Plan) -> PlanView:
        return view(plan, self.allowed(plan), plan_hint(plan))


CallersSession = NamedDependency[Session]


class SignIn(Struct, frozen=True, forbid_unknown_fields=True):
    secret: str


def app_of(connection: Connection) -> CleverAgents:
    app: CleverAgents = connection.app.state.app
    return app


def identify(connection: Connection) -> Caller | None:
    return app_of(connection).tokens.holder(_bearer(connection))


async def require_caller(connection: Connection, handler: BaseRouteHandler) -> None:
    """The guard on every route. Only one that is marked `PUBLIC` needs no caller."""
    if not handler.opt.get("public"):
        connection.scope["user"] = await sync_to_thread(identify, connection)
        if connection.user is None:
            raise NotAuthorizedException("Sign in, or send `Authorization: Bearer TOKEN`.")


async def session_of(request: AnyRequest) -> Session:
    return Session(app_of(request), request.user)


@post("/sign-in", opt=PUBLIC, status_code=200, sync_to_thread=True)
def sign_in(request: AnyRequest, data: JSONBody[SignIn]) -> SignIn:
    """Trade a token or the owner's key for a secret that expires, for a browser to keep."""
    if secret := app_of(request).tokens.sign_in(data.secret.strip()):
        return SignIn(secret)
    raise NotAuthorizedException(
        "That token is unknown or revoked, or that link is from an earlier start of the server."
    )


@post("/sign-out", status_code=200, sync_to_thread=True)
def sign_out(request: AnyRequest) -> SignIn:
    app_of(request).tokens.sign_out(_bearer(request))
    return SignIn("")


def _bearer(connection: Connection) -> str:
    scheme, _, secret = connection.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""
