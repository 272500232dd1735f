"""Metrics for Prometheus, which any token may read."""

from litestar import Response, get
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from cleveragents.server.callers import AnyRequest


@get("/metrics", sync_to_thread=True)
def metrics(request: AnyRequest) -> Response[bytes]:
    text = generate_latest(request.app.state.metrics)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4.partition("; charset")[0])
