"""The JSON API, and the OpenAPI document that describes it."""

from functools import cache
from importlib.metadata import version
from typing import Any

from litestar import Litestar, Router
from litestar.di import Provide
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme
from msgspec.json import schema_components

from cleveragents.server.api import catalog, events, plans
from cleveragents.server.callers import desk_of
from cleveragents.server.faults import Problem

router = Router("/api", route_handlers=[*plans.ROUTES, *events.ROUTES, *catalog.ROUTES])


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
        dependencies={"desk": Provide(desk_of)},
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
