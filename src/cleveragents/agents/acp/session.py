"""Opening an ACP session: the handshake, the earlier session or a fresh one, and its mode."""

import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from acp import PROTOCOL_VERSION, RequestError

from cleveragents.agents.acp.connection import Connection, Request
from cleveragents.agents.acp.memory import Memory
from cleveragents.agents.job import Job
from cleveragents.domain.errors import AgentError

ANSWER_SECONDS = 120

T = TypeVar("T")


class StoppedError(Exception):
    """The plan was stopped while the agent was being set up."""


def open_session(job: Job, connection: Connection, memory: Memory) -> str:
    """Load the session that `memory` names if the agent still has it, or else start one."""
    agent, cwd = connection.agent, str(job.sandbox.root / job.sandbox.layout.folder)
    greeting = _call(job, connection, agent.initialize(protocol_version=PROTOCOL_VERSION))
    if greeting.protocol_version != PROTOCOL_VERSION:
        raise connection.failure(f"speaks ACP {greeting.protocol_version}, not {PROTOCOL_VERSION}")
    if memory.session and greeting.agent_capabilities and greeting.agent_capabilities.load_session:
        with suppress(AgentError):
            _call(job, connection, agent.load_session(cwd=cwd, session_id=memory.session))
            return memory.session
    session = _call(job, connection, agent.new_session(cwd=cwd)).session_id
    memory.start_session(session)
    return session


def set_mode(job: Job, connection: Connection, session: str) -> None:
    """Put the agent in the mode in which it asks. It never works in any other."""
    if not (mode := job.agent.acp_mode):
        return
    try:
        _call(job, connection, connection.agent.set_session_mode(session_id=session, mode_id=mode))
    except AgentError as error:
        if not isinstance(error.__cause__, RequestError):
            raise
        raise AgentError(
            error.message,
            hint=f"It did not take the mode {mode!r}. Set `acp_mode` to one in which it asks.",
        ) from None


def _call(job: Job, connection: Connection, call: Coroutine[Any, Any, T]) -> T:
    """Make a call outside a turn. Updates are dropped: a loading session replays its history."""
    task, deadline = connection.start(call), time.monotonic() + ANSWER_SECONDS
    for event in connection.events(task):
        if isinstance(event, Request):
            event.choose(None)
        if job.supervisor.should_stop():
            raise StoppedError
        if time.monotonic() > deadline:
            raise connection.failure(f"did not answer within {ANSWER_SECONDS} seconds")
    return connection.result(task)
