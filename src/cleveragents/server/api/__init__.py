"""The JSON API, and the OpenAPI document that describes it."""

from functools import cache
from importlib.metadata import version
from typing import Any

from litestar import Litestar, Router
from litestar.di import Provide
from litestar.handlers import BaseRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme
from msgspec.json import schema_components

from cleveragents.domain.errors import UsageError
from cleveragents.server.api import catalog, events, plans
from cleveragents.server.callers import Connection, session_of
from cleveragents.server.faults import SEE_SCHEMA, Problem


async def require_known_query(connection: Connection, handler: BaseRouteHandler) -> None:
    """A misspelt filter would otherwise list every plan."""
    for name in connection.query_params:
        if name not in handler.parsed_fn_signature.parameters:
            raise UsageError(f"The query has an unknown parameter {name!r}.", hint=SEE_SCHEMA)


router = Router(
    "/api",
    route_handlers=[*plans.ROUTES, *events.ROUTES, *catalog.ROUTES],
    guards=[require_known_query],
)


@cache
def document() -> dict[str, Any]:
    config = OpenAPIConfig(
        "CleverAgents",
        version("cleveragents"),
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
    )
    # An application of its own, since Litestar adds a viewer from a CDN to one that has a schema.
    described = Litestar(
        [router],
        dependencies={"session": Provide(session_of)},
        openapi_config=config,
        logging_config=None,
    )
    schema = described.openapi_schema.to_schema()
    (problem,), shapes = schema_components([Problem], ref_template="#/components/schemas/{name}")
    schema["components"]["schemas"] |= shapes
    refusal = {"description": "A refusal", "content": {"application/json": {"schema": problem}}}
    for path in schema["paths"].values():
        for operation in path.values():
            operation["responses"].pop("400", None)
            operation["responses"]["default"] = refusal
    return schema
