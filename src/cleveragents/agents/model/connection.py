"""Asking the model for one reply: streamed, paid for, and never waited on for ever."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from itertools import count
from queue import Empty, SimpleQueue

from anyio.from_thread import BlockingPortal, start_blocking_portal
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import ModelRequestRejectedError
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
from cleveragents.agents.model.ollama import ollama_window
from cleveragents.agents.model.providers import close_model, load_model
from cleveragents.agents.model.settings import settings_for
from cleveragents.agents.model.spend import spend_of

POLL_SECONDS = 0.05
MOST_EVENTS = 250_000


class Connection:
    """One phase's line to its model.

    The SDKs run on an event loop in another thread. This thread only watches, so it can give up
    at any moment, and the supervisor is never called from anywhere else.
    """

    def __init__(self, job: Job, model: Model, portal: BlockingPortal) -> None:
        self._spec, self._supervisor, self._name = job.agent, job.supervisor, job.agent.model or ""
        self._model, self.portal, self._secrets = model, portal, job.sandbox.secrets
        self._settings = settings_for(job.agent, model)
        self.window_tokens = context.window_tokens(job.agent, self._known_window())

    def ask(
        self, messages: Sequence[ModelMessage], parameters: ModelRequestParameters
    ) -> ModelResponse | None:
        """A whole reply, or None if the plan must stop first. Every attempt's spend is recorded."""
        for retries in count():
            attempt = _Attempt(self._model, self._settings, messages, parameters)
            if not (done := self._attempt(attempt)):
                self._supervisor.may_go_on()  # Raises the reason for the stop.
                break
            if not isinstance(error := done.exception(), Exception):
                error = faults.unusable(done.result(), self._name, is_endless=attempt.is_endless)
            if error is None:
                return done.result()
            if not self._do_without_summaries(error):
                self._back_off(error, retries)
            if not self._supervisor.may_go_on():
                break
        return None

    def _known_window(self) -> int | None:
        url = self._model.base_url or ""
        if self._spec.context_tokens or not (self._name.startswith("ollama:") or ":11434" in url):
            return self._model.context_window
        asking = self.portal.start_task_soon(ollama_window, url, self._model.model_name)
        while not (wait([asking], POLL_SECONDS).done or self._supervisor.should_stop()):
            continue
        return None if asking.cancel() else asking.result()

    def _do_without_summaries(self, error: Exception) -> bool:
        """OpenAI gives summaries of thinking only to an organisation that it has verified."""
        is_refused = isinstance(error, ModelRequestRejectedError) and "summar" in str(error)
        return is_refused and self._settings.pop("thinking_summary", False)

    def _attempt(self, attempt: "_Attempt") -> Future[ModelResponse] | None:
        future = self.portal.start_task_soon(attempt.run)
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
        last_text = "\n"
        while not self._supervisor.should_stop():
            try:
                text = texts.get(timeout=POLL_SECONDS)
            except Empty:
                continue
            if text is None:
                if not last_text.endswith("\n"):
                    self._supervisor.output("\n")
                return True
            self._supervisor.output(last_text := text)
        return False

    def _back_off(self, error: Exception, retries: int) -> None:
        """Wait for another attempt, or raise if there is to be none."""
        problem = faults.explained(error, self._name, self._secrets)
        delay = faults.retry_delay_seconds(error, retries)
        if delay is None or delay >= self._supervisor.seconds_left():
            raise problem
        self._supervisor.notice(f"{problem.message} Trying again in {delay:g} s")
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
    """One request, which puts the text of its reply in `texts` as that comes."""

    def __init__(
        self,
        model: Model,
        settings: ModelSettings,
        messages: Sequence[ModelMessage],
        parameters: ModelRequestParameters,
    ) -> None:
        self._model, self._settings = model, settings
        self.messages, self._parameters = messages, parameters
        self.texts: SimpleQueue[str | None] = SimpleQueue()
        self.stream: StreamedResponse | None = None
        self.is_endless = False

    async def run(self) -> ModelResponse:
        async with model_request_stream(
            self._model,
            self.messages,
            model_settings=self._settings,
            model_request_parameters=self._parameters,
            instrument=False,
        ) as self.stream:
            events = 0
            async for event in self.stream:
                if text := _text_of(event):
                    self.texts.put(text)
                if (events := events + 1) > MOST_EVENTS:
                    self.is_endless = True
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
