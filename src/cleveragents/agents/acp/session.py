"""Opening an ACP session: the handshake, the earlier session or a fresh one, its model and mode."""

import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from acp import PROTOCOL_VERSION, RequestError, schema

from cleveragents.agents.acp.connection import Connection, Request
from cleveragents.agents.acp.memory import Memory
from cleveragents.agents.acp.servers import servers_for
from cleveragents.agents.homes.launch import Launch
from cleveragents.agents.job import Job
from cleveragents.domain.errors import AgentError, listed

ANSWER_SECONDS = 120

T = TypeVar("T")


class StoppedError(Exception):
    """The plan was stopped while the agent was being set up."""


class Session(NamedTuple):
    """`options` are the agent's config options that offer a choice, by their category."""

    id: str
    options: dict[str, schema.SessionConfigOptionSelect]
    has_modes: bool

    @classmethod
    def of(
        cls, session_id: str, answer: schema.NewSessionResponse | schema.LoadSessionResponse
    ) -> "Session":
        options = {
            str(option.category or option.id): option
            for option in reversed(answer.config_options or ())
            if isinstance(option, schema.SessionConfigOptionSelect)
        }
        return cls(session_id, options, answer.modes is not None)


def open_session(launch: Launch, connection: Connection, memory: Memory) -> Session:
    """Load the session that `memory` names if the agent still has it, or else start one."""
    job, agent = launch.job, connection.agent
    greeting = _call(job, connection, agent.initialize(protocol_version=PROTOCOL_VERSION))
    if greeting.protocol_version != PROTOCOL_VERSION:
        raise connection.failure(f"speaks ACP {greeting.protocol_version}, not {PROTOCOL_VERSION}")
    abilities = greeting.agent_capabilities
    given = {"cwd": str(launch.cwd), "mcp_servers": servers_for(launch, abilities)}
    request: dict[str, Any] = given | launch.session_meta
    if memory.session and abilities and abilities.load_session:
        with suppress(AgentError):
            loading = agent.load_session(session_id=memory.session, **request)
            return Session.of(memory.session, _call(job, connection, loading))
    answer = _call(job, connection, agent.new_session(**request))
    memory.start_session(answer.session_id)
    return Session.of(answer.session_id, answer)


def set_model(launch: Launch, connection: Connection, session: Session) -> None:
    """Choose the model that the person named. The agent never works on another in its place."""
    if not launch.model:
        return
    if not (option := session.options.get("model")):
        raise AgentError(
            f"The agent {launch.job.agent.label} offers no choice of model.",
            hint="Choose the model in its own settings, and name none here.",
        )
    choices = (getattr(each, "options", [each]) for each in option.options)
    offered = listed([choice.value for group in choices for choice in group])
    call = connection.agent.set_config_option(option.id, session.id, launch.model)
    hint = f"It did not take the model {launch.model!r}. It offers {offered}."
    _insist(launch.job, connection, call, hint)


def set_mode(job: Job, connection: Connection, session: Session) -> None:
    """Put the agent in the mode in which it asks. It never works in any other."""
    if not (mode := job.agent.acp_mode):
        return
    agent, option = connection.agent, session.options.get("mode")
    call = (
        agent.set_config_option(option.id, session.id, mode)
        if option and not session.has_modes
        else agent.set_session_mode(session_id=session.id, mode_id=mode)
    )
    hint = f"It did not take the mode {mode!r}. Set `acp_mode` to one in which it asks."
    _insist(job, connection, call, hint)


def _insist(job: Job, connection: Connection, call: Coroutine[Any, Any, Any], hint: str) -> None:
    try:
        _call(job, connection, call)
    except AgentError as error:
        if not isinstance(error.__cause__, RequestError):
            raise
        raise AgentError(error.message, hint=hint) from None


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
