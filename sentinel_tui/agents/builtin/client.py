"""Model requests: each is reserved against the budget, streamed, metered, and retried here and nowhere else."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import cast
from uuid import uuid4

from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import (
    InstructionPart,
    ModelResponse,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
)
from pydantic_ai.models import ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings, ThinkingEffort

from sentinel_tui.agents.builtin import errors, server
from sentinel_tui.agents.builtin.conversation import Conversation
from sentinel_tui.agents.builtin.endpoint import SERVER, choose_endpoint
from sentinel_tui.agents.builtin.providers import Connection, connect
from sentinel_tui.agents.builtin.scripted import ScriptedModel
from sentinel_tui.agents.builtin.tokens import PromptSize, metered, reported, size_in_bytes
from sentinel_tui.agents.efforts import COMMON_EFFORTS
from sentinel_tui.agents.protocol import AgentError, Host, Setup
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.spend.usage import Extras, Usage

MIN_OUTPUT = 1000
SMALL_WINDOW = 16_000


class ModelClient:
    """Sends requests to the model: reserves budget, retries faults and records usage."""

    def __init__(self, connection: Connection, host: Host) -> None:
        self._connection = connection
        self._host = host
        self._output_limit = connection.output_limit
        self.name = connection.endpoint.model
        self.window = connection.window
        self.effort: str | None = None

    @classmethod
    async def open(cls, setup: Setup, host: Host) -> "ModelClient":
        endpoint = choose_endpoint(setup)
        if setup.script:
            return cls(Connection(endpoint, ScriptedModel(setup.script), ModelSettings()), host)
        if endpoint.provider == SERVER:
            endpoint = await server.described(endpoint)
        if endpoint.is_ollama and (endpoint.window or 0) < SMALL_WINDOW:
            small = f"Ollama gives {endpoint.model} a context of {endpoint.window:,} tokens, which is little for code."
            host.notify(f"{small} {errors.OLLAMA_ADVICE}")
        return cls(await asyncio.to_thread(connect, endpoint), host)

    async def close(self) -> None:
        if self._connection.close:
            await self._connection.close()

    @property
    def efforts(self) -> Sequence[str]:
        is_unknown = isinstance(self._connection.model, ScriptedModel) or self._connection.endpoint.provider == SERVER
        return COMMON_EFFORTS if is_unknown or self._connection.model.profile.get("supports_thinking") else ()

    async def served_models(self) -> list[str]:
        """Empty for a provider, or for a server that has no list."""
        with suppress(AgentError):
            if self._connection.endpoint.provider == SERVER:
                return list(await server.list_models(self._connection.endpoint))
        return []

    async def ask(self, system: str, text: str, *, principal: str = MAIN, output_tokens: int | None = None) -> str:
        """One question with no tools and no history. It is metered, but not shown."""
        conversation = Conversation(self.name, system)
        conversation.say(text)
        response = await self.reply(conversation, principal, output_tokens=output_tokens, shown=False)
        if response.finish_reason == "length":
            raise AgentError(
                f"{self.name} ran out of output tokens mid-answer.", "Raise the budget, or change --model."
            )
        if response.finish_reason in ("content_filter", "error"):
            raise AgentError(f"{self.name} did not finish its answer.", "Try again, or change --model.")
        return response.text or ""

    async def reply(
        self, conversation: Conversation, principal: str, *, output_tokens: int | None = None, shown: bool = True
    ) -> ModelResponse:
        """A reply whose stream ran to its end. Raises AgentError (ContextFull is one) or BudgetReached."""
        failures = 0
        while True:
            request = _Request(self._connection, self._host, conversation, principal, shown)
            wanted = min(self._output_limit, output_tokens or self._output_limit)
            size = conversation.size()
            if self._connection.endpoint.is_ollama and self.window and size.estimate > self.window:
                # Ollama would drop part of the prompt without a word.
                raise errors.beyond_ollama_window(self._connection.endpoint)
            cap = await self._host.reserve(request.id, self.name, size.bound, wanted, principal=principal)
            try:
                return await request.send(size, cap, self.effort if shown else None)
            except Exception as error:  # The provider libraries let errors of any type through.
                if errors.output_too_large(error) and self.lower_output_limit():
                    continue
                failures += 1
                fault = errors.diagnose(error, self._connection.endpoint)
                delay = fault.delay(failures)
                if delay is None:
                    raise fault.error() from error
            self._host.notify(f"{fault.cause} Retry {failures} of {fault.retries} in {delay:.1f} s.")
            await asyncio.sleep(delay)

    def lower_output_limit(self) -> bool:
        """For a model that cannot write as much as is asked. False when the limit cannot go any lower."""
        if self._output_limit <= MIN_OUTPUT:
            return False
        self._output_limit = max(MIN_OUTPUT, self._output_limit // 2)
        return True

    def restore_output_limit(self) -> None:
        self._output_limit = self._connection.output_limit


class _Request:
    """One try. However it ends, its hold on the budget is released and its usage is recorded."""

    def __init__(
        self, connection: Connection, host: Host, conversation: Conversation, principal: str, shown: bool
    ) -> None:
        self.id = uuid4().hex
        self._connection = connection
        self._host = host
        self._conversation = conversation
        self._principal = principal
        self._shown = shown
        self._stream: StreamedResponse | None = None
        self._pieces: list[str] = []
        self._thinking = False

    async def send(self, size: PromptSize, cap: int, effort: str | None) -> ModelResponse:
        model = self._connection.endpoint.model
        try:
            response = await self._receive(cap, effort)
            if response.state != "complete":
                raise errors.CutOff
        except BaseException as error:
            if self._stream:
                so_far = self._stream.get()
                self._host.dropped(self.id, reported(so_far), size_in_bytes(so_far))
            elif errors.unbilled(error):
                self._host.used(self.id, self._principal, model, Usage())
            else:
                # Some servers send nothing until the model has finished reasoning.
                self._host.dropped(self.id)
            raise
        finally:
            self._end_block()
        usage, estimated = metered(response, size, cap)
        extras = Extras(reported_cost=response.usage.cost)
        self._host.used(self.id, self._principal, model, usage, estimated=estimated, extras=extras)
        return response

    async def _receive(self, cap: int, effort: str | None) -> ModelResponse:
        connection, conversation = self._connection, self._conversation
        stall = connection.endpoint.stall_seconds
        settings = connection.settings | ModelSettings(max_tokens=cap)
        if effort:
            settings["thinking"] = cast(ThinkingEffort, effort)
        parameters = ModelRequestParameters(
            function_tools=conversation.tools, instruction_parts=[InstructionPart(conversation.system)]
        )
        async with (
            asyncio.timeout(stall) as deadline,
            model_request_stream(
                connection.model, conversation.messages, model_settings=settings, model_request_parameters=parameters
            ) as stream,
        ):
            self._stream = stream
            async for event in stream:
                if not deadline.expired():
                    deadline.reschedule(asyncio.get_running_loop().time() + stall)
                if self._shown:
                    self._show(event)
        return stream.get()

    def _show(self, event: ModelResponseStreamEvent) -> None:
        match event:
            case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                self._add_piece(text, thinking=False)
            case PartStartEvent(part=ThinkingPart(content=text)):
                self._end_block()
                self._add_piece(text, thinking=True)
            case PartDeltaEvent(delta=ThinkingPartDelta(content_delta=thought)):
                self._add_piece(thought or "", thinking=True)

    def _add_piece(self, text: str, *, thinking: bool) -> None:
        if not text:
            return
        if thinking != self._thinking:
            self._end_block()
        self._thinking = thinking
        self._pieces.append(text)
        self._host.stream(self._principal, text, thinking=thinking)

    def _end_block(self) -> None:
        if self._pieces:
            self._host.said(self._principal, "".join(self._pieces), thinking=self._thinking)
            self._pieces = []
