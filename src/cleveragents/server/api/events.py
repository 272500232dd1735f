"""The log: one plan's part of it, and all of it as a stream."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from litestar import get
from litestar.concurrency import sync_to_thread
from litestar.params import FromPath, FromQuery, HeaderParameter, QueryParameter
from litestar.response import ServerSentEvent, ServerSentEventMessage

from cleveragents.domain.event import Event
from cleveragents.server.callers import AnyRequest, CallersSession, app_of, identify

POLL_SECONDS = 0.2
KEEP_ALIVE_SECONDS = 15
MOST_PER_POLL = 500
LAST_ID = 2**63 - 1


@get("/plans/{plan_id:str}/events", sync_to_thread=True, tags=["events"])
def list_events(
    session: CallersSession,
    plan_id: FromPath[str],
    after: Annotated[int, QueryParameter(ge=0, le=LAST_ID)] = 0,
) -> list[Event]:
    """A plan's log, oldest first, from the event that follows the id `after`."""
    return session.app.ledger.events(session.app.queries.get(plan_id).id, after)


@get("/events", sync_to_thread=True, media_type="text/event-stream", tags=["events"])
def stream_events(
    request: AnyRequest,
    plan: FromQuery[str | None] = None,
    after: Annotated[int | None, QueryParameter(ge=0, le=LAST_ID)] = None,
    resume: Annotated[int | None, HeaderParameter(name="Last-Event-ID", ge=0, le=LAST_ID)] = None,
) -> ServerSentEvent:
    """Server-sent events of every plan, or of one: from now on, or from the id `after`."""
    app = app_of(request)
    start = next(id for id in (resume, after, app.queries.last_event_id()) if id is not None)
    plan_id = app.ledger.get(plan).id if plan else None
    return ServerSentEvent(_stream(request, start, plan_id), headers={"Cache-Control": "no-store"})


async def _stream(
    request: AnyRequest, after: int, plan_id: str | None
) -> AsyncIterator[ServerSentEventMessage]:
    keep_alive_at = 0.0
    while (events := await sync_to_thread(_following, request, after)) is not None:
        if time.monotonic() > keep_alive_at:
            keep_alive_at = time.monotonic() + KEEP_ALIVE_SECONDS
            yield ServerSentEventMessage(None, id=after, retry=1000)
        for event in events:
            after = event.id
            if plan_id in (None, event.plan_id):
                yield ServerSentEventMessage(msgspec.json.encode(event), id=event.id)
        if len(events) < MOST_PER_POLL:
            await asyncio.sleep(POLL_SECONDS)


def _following(request: AnyRequest, after: int) -> list[Event] | None:
    """The events after that id. None ends the stream."""
    if request.app.state.stopping.is_set() or identify(request) is None:
        return None
    return app_of(request).queries.events_since(after, MOST_PER_POLL)


ROUTES = [list_events, stream_events]
