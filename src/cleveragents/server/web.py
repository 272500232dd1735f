"""The routes, put together as one application."""

import threading
from typing import Any

from litestar import Litestar, Response, Router, get, route
from litestar.datastructures import State
from litestar.di import Provide
from litestar.types import ASGIApp

from cleveragents.presentation.logs import log
from cleveragents.server import api, callers, pages
from cleveragents.server.callers import PUBLIC, AnyRequest, app_of
from cleveragents.server.faults import MAX_BODY_BYTES, explained
from cleveragents.server.metrics import metrics
from cleveragents.server.site import Site, guarded
from cleveragents.services.app import CleverAgents
from cleveragents.services.metrics import measure


@route("/healthz", http_method=["GET", "HEAD"], opt=PUBLIC, sync_to_thread=True)
def health(request: AnyRequest) -> dict[str, str]:
    app_of(request).queries.last_event_id()  # Healthy includes reaching the database.
    return {"status": "ok"}


@get("/openapi.json", opt=PUBLIC, sync_to_thread=True)
def openapi() -> dict[str, Any]:
    return api.document()


# A route needs a caller, of any role, unless it is marked `PUBLIC`.
ROUTES: list[Any] = [
    health,
    metrics,
    openapi,
    callers.sign_in,
    callers.sign_out,
    api.router,
    *pages.ROUTES,
]


def build(app: CleverAgents, site: Site, stopping: threading.Event) -> ASGIApp:
    """Event streams end once `stopping` is set."""
    measured = measure(app.installation, app.ledger)
    web = Litestar(
        # One router, or Litestar registers a path that has two methods twice, and breaks it.
        [Router("/", route_handlers=ROUTES)],
        state=State({"app": app, "site": site, "stopping": stopping, "metrics": measured}),
        guards=[callers.require_caller],
        dependencies={"session": Provide(callers.session_of)},
        exception_handlers={Exception: _refuse},
        request_max_body_size=MAX_BODY_BYTES,
        openapi_config=None,
        logging_config=None,
    )
    return guarded(site, web)


def _refuse(request: AnyRequest, error: Exception) -> Response[Any]:
    status, problem = explained(error)
    if status == 500:
        log.error("A request failed.", exc_info=error)
    headers = getattr(error, "headers", None) or {}
    if status == 401:
        headers = {"WWW-Authenticate": "Bearer"}
    if "text/html" in request.headers.get("accept", ""):
        return pages.refusal(status, problem, headers)
    return Response(problem, status_code=status, headers=headers, media_type="application/json")
