"""Asking the model for one reply: streamed, paid for, and never waited on for ever."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from queue import Empty, SimpleQueue

from anyio.from_thread import BlockingPortal, start_blocking_portal
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ToolCallPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings

from cleveragents.agents.job import Job
from cleveragents.agents.model import context, faults
from cleveragents.agents.model.providers import close_model, keys_in_reach, load_model
from cleveragents.agents.model.spend import spend_of
from cleveragents.domain.errors import AgentError

POLL_SECONDS = 0.05
# Generous, because a local model reads a long prompt in silence and a large one thinks in silence.
SILENCE_SECONDS = 300.0
MOST_EVENTS = 250_000
# The SDKs do not retry: `Connection` does, where the plan's limits hold.
SETTINGS = ModelSettings(max_retries=0, cache=True)


class OverflowedError(AgentError):
    """The conversation does not fit the model's context window."""


class Connection:
    """One phase's line to its model.

    The SDKs run on an event loop in another thread. This thread only watches, so it can give up
    at any moment, and the supervisor is never called from anywhere else.
    """

    def __init__(self, job: Job, model: Model, portal: BlockingPortal) -> None:
        self._spec, self._supervisor, self._name = job.agent, job.supervisor, job.agent.model or ""
        self._model, self._portal = model, portal
        self.window_tokens = context.window_tokens(job.agent, model.context_window)

    def ask(
        self, messages: Sequence[ModelMessage], parameters: ModelRequestParameters
    ) -> ModelResponse | None:
        """A whole reply, or None if the plan must stop first. Every attempt's spend is recorded."""
        retries = 0
        while attempt := self._attempt(_Attempt(self._model, messages, parameters)):
            error = attempt.exception()
            if not isinstance(error, Exception):
                if problem := faults.unusable(response := attempt.result(), self._name):
                    raise problem
                return response
            self._back_off(error, retries)
            if not self._supervisor.may_go_on():
                return None
            retries += 1
        self._supervisor.may_go_on()  # Raises the reason for the stop.
        return None

    def _attempt(self, attempt: "_Attempt") -> Future[ModelResponse] | None:
        future = self._portal.start_task_soon(attempt.run)
        future.add_done_callback(lambda _: attempt.texts.put(None))
        try:
            return future if self._watch(attempt.texts) else None
        finally:
            future.cancel()
            if attempt.stream:
                spend = spend_of(attempt.stream.get(), attempt.messages, self._spec.price)
                self._supervisor.record(spend=spend)

    def _watch(self, texts: SimpleQueue[str | None]) -> bool:
        """Show the reply as it comes. False if the plan was stopped before its end."""
        heard_at, last_text = time.monotonic(), "\n"
        while not self._supervisor.should_stop():
            try:
                text = texts.get(timeout=POLL_SECONDS)
            except Empty:
                if time.monotonic() - heard_at > SILENCE_SECONDS:
                    raise AgentError(
                        f"The model {self._name} sent nothing for {SILENCE_SECONDS:g} seconds.",
                        hint=faults.LATER,
                    ) from None
                continue
            if text is None:
                if not last_text.endswith("\n"):
                    self._supervisor.output("\n")
                return True
            heard_at = time.monotonic()
            if text:
                self._supervisor.output(last_text := text)
        return False

    def _back_off(self, error: Exception, retries: int) -> None:
        """Wait for another attempt, or raise if there is to be none."""
        problem = faults.explained(error, self._name, keys_in_reach(self._spec))
        if faults.is_overflow(error):
            raise OverflowedError(problem.message, hint=problem.hint)
        delay = faults.retry_delay_seconds(error, retries)
        if delay is None or delay >= self._supervisor.seconds_left():
            raise problem
        self._supervisor.output(f"{problem.message} Trying again in {delay:g} s.\n")
        until = time.monotonic() + delay
        while time.monotonic() < until and not self._supervisor.should_stop():
            time.sleep(POLL_SECONDS)


@contextmanager
def connected(job: Job) -> Iterator[Connection]:
    model = load_model(job.agent)
    with start_blocking_portal() as portal:
        try:
            yield Connection(job, model, portal)
        finally:
            portal.call(close_model, model)


class _Attempt:
    """One request. Each event of its reply puts its text, if only an empty one, in `texts`."""

    def __init__(
        self, model: Model, messages: Sequence[ModelMessage], parameters: ModelRequestParameters
    ) -> None:
        self._model, self.messages, self._parameters = model, messages, parameters
        self.texts: SimpleQueue[str | None] = SimpleQueue()
        self.stream: StreamedResponse | None = None

    async def run(self) -> ModelResponse:
        async with model_request_stream(
            self._model,
            self.messages,
            model_settings=SETTINGS,
            model_request_parameters=self._parameters,
            instrument=False,
        ) as self.stream:
            events = 0
            async for event in self.stream:
                self.texts.put(_text_of(event))
                if (events := events + 1) > MOST_EVENTS:
                    await self.stream.cancel()
                    break
            return _rejoined(self.stream.get())


def _rejoined(response: ModelResponse) -> ModelResponse:
    """A server that counts in UTF-16 can send the halves of one character in separate chunks."""
    for part in response.parts:
        field = "args" if isinstance(part, ToolCallPart) else "content"
        if isinstance(text := getattr(part, field, None), str):
            setattr(part, field, text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return response


def _text_of(event: ModelResponseStreamEvent) -> str:
    match event:
        case PartStartEvent(part=TextPart(content=text)):
            return text
        case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return text
        case _:
            return ""
