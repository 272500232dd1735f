"""The tools of MCP servers. A server that is a program runs in a sandbox of its own."""

import asyncio
import logging
import re
import shlex
import subprocess
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, NamedTuple

import anyio
from anyio.from_thread import BlockingPortal
from mcp import Client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from pydantic_ai.tools import ToolDefinition

from cleveragents.agents.acp.pipes import Pipes
from cleveragents.agents.job import Job
from cleveragents.agents.model.files import ToolError
from cleveragents.agents.model.providers import http_client
from cleveragents.domain.mcp import McpServer
from cleveragents.domain.secrets import redact
from cleveragents.sandbox.layout import Access
from cleveragents.sandbox.process import BASH, POLL_SECONDS

START_SECONDS, CALL_SECONDS, LONGEST_NAME = 60, 600, 64

# With no handler, the library prints a traceback for each fault that we report ourselves.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class McpTool(NamedTuple):
    server: str
    name: str
    definition: ToolDefinition
    client: Client
    is_remote: bool


class McpTools:
    """By the names that the model knows them by. A server that fails is left out, and named."""

    def __init__(self, job: Job, portal: BlockingPortal) -> None:
        self._job, self._portal = job, portal
        self.tools: dict[str, McpTool] = {}

    def call(self, tool: McpTool, arguments: dict[str, Any]) -> str:
        answer = self._portal.start_task_soon(tool.client.call_tool, tool.name, arguments)
        try:
            result: types.CallToolResult = self._result(answer, CALL_SECONDS)
        except Exception as error:
            raise ToolError(f"The server {tool.server} failed: {_reason(error)}") from None
        text = "\n".join(map(_as_text, result.content)) or str(result.structured_content or "Done.")
        if result.is_error:
            raise ToolError(text)
        return text

    def connect(self, scope: ExitStack) -> None:
        """They all start at once, and end with the scope."""
        starting: dict[str, Future[list[McpTool]]] = {}
        for number, (name, server) in enumerate(self._job.mcp_servers.items()):
            child, starting[name] = self._start(server, number, scope), Future()
            task = self._portal.start_task_soon(self._serve, name, server, child, starting[name])
            scope.callback(task.cancel)
        deadline = time.monotonic() + START_SECONDS
        for name, ready in starting.items():
            try:
                found = self._result(ready, deadline - time.monotonic())
                self.tools |= {tool.definition.name: tool for tool in found}
            except Exception as error:
                reason = self._blanked(_reason(error))
                self._job.supervisor.notice(f"The MCP server {name} is left out: {reason}")

    def _blanked(self, text: str) -> str:
        return redact(text, self._job.sandbox.secrets)

    def _start(
        self, server: McpServer, number: int, scope: ExitStack
    ) -> subprocess.Popen[bytes] | None:
        if not server.command:
            return None
        sandbox, line = self._job.sandbox.beside(f"mcp-{number}"), (server.command, *server.args)
        access = Access(network=self._job.network, env=server.env)
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
        return scope.enter_context(sandbox.started(shlex.join(line), access, BASH, **pipes)).process

    async def _serve(
        self,
        name: str,
        server: McpServer,
        child: subprocess.Popen[bytes] | None,
        ready: Future[list[McpTool]],
    ) -> None:
        pipes = None
        try:
            async with AsyncExitStack() as scope:
                if child:
                    scope.push_async_callback((pipes := await Pipes.of(child)).close)
                    transport = _over(pipes)
                elif server.type == "sse":
                    transport = sse_client(server.url or "", server.headers)
                else:
                    web = await scope.enter_async_context(http_client(headers=server.headers))
                    transport = streamable_http_client(server.url or "", http_client=web)
                client = await scope.enter_async_context(Client(transport))
                texts = [each.model_dump_json(by_alias=True) async for each in _listed(client)]
                found = (types.Tool.model_validate_json(self._blanked(text)) for text in texts)
                ready.set_result([_tool(name, each, client, server) for each in found])
                await asyncio.Event().wait()
        except Exception as error:
            said = await pipes.last_words(()) if pipes else ""
            if not ready.done():
                ready.set_exception(ToolError(" ".join(said.splitlines()[-3:]) or _reason(error)))

    def _result(self, future: Future[Any], seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        while not wait([future], POLL_SECONDS).done:
            if self._job.supervisor.should_stop() or time.monotonic() > deadline:
                future.cancel()
                raise ToolError("it did not answer in time")
        return future.result()


@contextmanager
def connected_servers(job: Job, portal: BlockingPortal) -> Iterator[McpTools]:
    with ExitStack() as scope:
        (tools := McpTools(job, portal)).connect(scope)
        yield tools


@asynccontextmanager
async def _over(pipes: Pipes) -> AsyncIterator[Any]:
    """The library's transport, over the streams of a program that we have started."""
    heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def listen() -> None:
        with heard, suppress(anyio.BrokenResourceError):
            while (message := await pipes.receive()) is not None:
                with suppress(ValueError):
                    parsed = types.jsonrpc_message_adapter.validate_python(message)
                    await heard.send(SessionMessage(parsed))

    async def speak() -> None:
        async for each in to_send:
            await pipes.send(
                each.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
            )

    with incoming, outgoing, to_send:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listen)
            tasks.start_soon(speak)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


async def _listed(client: Client) -> AsyncIterator[types.Tool]:
    cursor = None
    while client.server_capabilities.tools is not None:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            yield tool
        if not (cursor := page.next_cursor):
            return


def _tool(label: str, tool: types.Tool, client: Client, server: McpServer) -> McpTool:
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", f"mcp__{label}__{tool.name}")
    definition = ToolDefinition(
        name=name if len(name) <= LONGEST_NAME else f"{name[:24]}_{name[25 - LONGEST_NAME :]}",
        description=tool.description,
        parameters_json_schema={"properties": {}} | tool.input_schema,
        strict=False,
    )
    return McpTool(label, tool.name, definition, client, is_remote=server.url is not None)


def _as_text(block: types.ContentBlock) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return f"[{block.type} left out]" if text is None else str(text)


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error)[:2000] or type(error).__name__
