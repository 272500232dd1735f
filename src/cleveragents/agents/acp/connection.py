"""A running ACP agent, behind a blocking interface.

The event loop turns only while we wait for the agent. So gates, the database and Ctrl-C all stay
on the caller's thread, and while a person thinks, the agent just waits on its pipes.
"""

import asyncio
import logging
import subprocess
from collections import deque
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar, cast

from acp import Client, RequestError, connect_to_agent, schema
from acp.connection import StreamEvent
from pydantic import BaseModel, ValidationError

from cleveragents.agents.acp import faults
from cleveragents.agents.acp.pipes import LONGEST_MESSAGE_BYTES, Pipes
from cleveragents.agents.homes.launch import Launch
from cleveragents.domain.errors import AgentError
from cleveragents.sandbox import process
from cleveragents.sandbox.sandbox import Running

T = TypeVar("T")

# With no handler, the library prints a traceback for each update that is newer than its schema.
logging.getLogger("acp").addHandler(logging.NullHandler())


class Request(NamedTuple):
    """An agent's request for permission. It waits until `choose` is called."""

    call: schema.ToolCallUpdate
    options: list[schema.PermissionOption]
    chosen: asyncio.Future[str | None]

    def option(self, kind: str) -> str | None:
        return next((option.option_id for option in self.options if option.kind == kind), None)

    def choose(self, option: str | None) -> None:
        """Answer with an option's id, or with None to say that the turn is cancelled."""
        if not self.chosen.done():
            self.chosen.set_result(option)


Event = Request | BaseModel


class Inbox:
    """The client that the library calls. It only queues, in the order in which things were sent."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self.filled = asyncio.Event()

    async def session_update(self, update: BaseModel, **_: Any) -> None:
        self._put(update)

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        request = Request(tool_call, options, asyncio.get_running_loop().create_future())
        self._put(request)
        option = await request.chosen
        return schema.RequestPermissionResponse(
            outcome=schema.DeniedOutcome(outcome="cancelled")
            if option is None
            else schema.AllowedOutcome(outcome="selected", option_id=option)
        )

    def observe(self, event: StreamEvent) -> None:
        """Rescue the usage in a prompt's result, which the library's schema leaves out."""
        with suppress(KeyError, TypeError, ValidationError):
            self._put(schema.Usage.model_validate(event.message["result"]["usage"]))

    def _put(self, event: Event) -> None:
        self.events.append(event)
        self.filled.set()


class Connection:
    """Calls an agent and hands over what it sends. Whatever goes wrong is an `AgentError`."""

    def __init__(self, launch: Launch, running: Running, runner: asyncio.Runner) -> None:
        self._job, self._running, self._runner = launch.job, running, runner
        self._child, self.secrets = running.process, launch.secrets
        launch.blank(running.secrets)
        self._inbox = Inbox()
        runner.run(self._open())

    async def _open(self) -> None:
        self._pipes = await Pipes.of(self._child)
        self.agent = connect_to_agent(
            cast(Client, self._inbox), self._pipes, observers=[self._inbox.observe]
        )

    def start(self, call: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Make one of `self.agent`'s calls. It goes out at the next wait."""
        task = self._runner.get_loop().create_task(call)
        task.add_done_callback(self._wake)
        return task

    def events(self, task: asyncio.Task[Any]) -> Iterator[Event | None]:
        """What the agent sends until `task` is answered, with a None for each quiet moment."""
        events = self._inbox.events
        while events or not task.done():
            if not events:
                self._runner.run(self._wait())
            yield events.popleft() if events else None

    def result(self, task: asyncio.Task[T]) -> T:
        """The answer to a finished call."""
        try:
            return task.result()
        except RequestError as error:
            raise faults.answered(self._job.agent, error, self.secrets) from error
        except ValidationError:
            raise self.failure("gave an answer that is not valid ACP") from None
        except ConnectionError:
            raise self._lost() from None

    def failure(self, what: str) -> AgentError:
        """The error for an agent that misbehaved, with the last that it printed."""
        last_words = self._runner.run(self._pipes.last_words(self.secrets))
        return faults.broken(self._job, what, last_words, self._child.poll())

    def close(self) -> None:
        """Close the agent's input, and give it a moment to save its session and leave."""
        self._runner.run(self.agent.close())
        self._await_exit()

    def _lost(self) -> AgentError:
        if exceeded := self._running.meter.exceeded:
            return self.failure(f"was ended because it {exceeded}")
        if self._pipes.overflowed:
            return self.failure(f"sent a message of more than {LONGEST_MESSAGE_BYTES >> 20} MB")
        self._await_exit()
        code = self._child.poll()
        return self.failure("closed its output" if code is None else f"exited with {code}")

    def _await_exit(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(1)

    def _wake(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled():
            task.exception()  # Or asyncio would log the failure of a call that we gave up on.
        self._inbox.filled.set()

    async def _wait(self) -> None:
        self._inbox.filled.clear()
        had_exited = self._child.poll() is not None
        try:
            async with asyncio.timeout(process.POLL_SECONDS):
                await self._inbox.filled.wait()
        except TimeoutError:
            if had_exited:
                await self._pipes.close()  # A child that it left behind may hold them open.


@contextmanager
def connected(launch: Launch) -> Iterator[Connection]:
    """Start the job's agent in the sandbox. Its processes end with this block."""
    job, access = launch.job, launch.access
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        job.sandbox.started(job.agent.acp or "", access, process.BASH, **pipes) as running,
        asyncio.Runner() as runner,
    ):
        connection = Connection(launch, running, runner)
        try:
            yield connection
        except AgentError as error:
            if advice := job.sandbox.advice(error.message, running, access):
                error.hint = f"{error.hint or ''}\n{advice}".strip()
            raise
        finally:
            connection.close()
