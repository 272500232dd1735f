"""An agent's standard streams as a transport of messages, with a bound on what each may hold."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from subprocess import Popen
from typing import Any, Self

from cleveragents.domain.secrets import redact

LONGEST_MESSAGE_BYTES = 32 << 20
NOISE_BYTES = 16 << 10


class Pipes(asyncio.Protocol):
    """Carries one JSON message a line, and keeps the end of all else that the agent prints."""

    def __init__(self) -> None:
        self.overflowed = False
        self._noise = b""
        self._reader = asyncio.StreamReader(limit=LONGEST_MESSAGE_BYTES)
        self._stderr_closed = asyncio.Event()
        self._stdin: asyncio.WriteTransport
        self._transports: list[asyncio.BaseTransport] = []

    @classmethod
    async def of(cls, process: Popen[bytes]) -> Self:
        pipes, loop = cls(), asyncio.get_running_loop()
        messages = asyncio.StreamReaderProtocol(pipes._reader)
        pipes._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
        stdout, _ = await loop.connect_read_pipe(lambda: messages, process.stdout)
        stderr, _ = await loop.connect_read_pipe(lambda: pipes, process.stderr)
        pipes._transports = [pipes._stdin, stdout, stderr]
        return pipes

    async def send(self, message: dict[str, Any]) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        while line := await self._line():
            with suppress(ValueError, RecursionError):
                if isinstance(message := json.loads(line), dict) and "jsonrpc" in message:
                    return message
            self.data_received(line)
        return None

    async def close(self) -> None:
        for transport in self._transports:
            transport.close()

    async def last_words(self, secrets: Sequence[str]) -> str:
        """The last lines that were not messages, where a program that failed usually says why."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stderr_closed.wait(), 0.5)
        text = redact(self._noise.decode(errors="replace"), secrets)
        return "\n".join(text.strip().splitlines()[-12:])[-2000:]

    def data_received(self, data: bytes) -> None:
        self._noise = (self._noise + data)[-NOISE_BYTES:]

    def connection_lost(self, exc: Exception | None) -> None:
        self._stderr_closed.set()

    async def _line(self) -> bytes:
        try:
            return await self._reader.readline()
        except ValueError:
            self.overflowed = True
            return b""
