"""A model in this process that replies from a script. The loop treats it like any other."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    ModelResponseStreamEvent,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from sentinel_tui.agents.script import Call, Message, Reply, Request, Script
from sentinel_tui.spend.usage import Usage

_CHARACTERS_PER_TOKEN = 4


class ScriptedModel(Model[None]):
    """A model whose replies come from a script."""

    def __init__(self, script: Script) -> None:
        super().__init__()
        self._script = script

    @property
    def model_name(self) -> str:
        return "scripted"

    @property
    def system(self) -> str:
        return "scripted"

    async def request(self, *args: Any, **kwargs: Any) -> ModelResponse:
        async with self.request_stream(*args, **kwargs) as stream:
            async for _ in stream:
                pass
            return stream.get()

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: object = None,
    ) -> AsyncIterator[StreamedResponse]:
        request = Request(
            system="\n\n".join(part.content for part in model_request_parameters.instruction_parts or ()),
            messages=tuple(_plain(messages)),
            tools=tuple(tool.name for tool in model_request_parameters.function_tools),
            max_output=(model_settings or {}).get("max_tokens"),
        )
        yield _ScriptedStream(model_request_parameters, request, self._script(request))


@dataclass
class _ScriptedStream(StreamedResponse):
    """Streams one scripted reply."""

    request: Request
    reply: Reply
    started: datetime = field(default_factory=lambda: datetime.now(UTC))

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        text, calls = self.reply.text, self.reply.calls
        usage = self.reply.usage or self._counted()
        output = min(usage.output, self.request.max_output or usage.output)
        if output < usage.output:
            text, calls = text[: len(text) * output // usage.output], ()
        pieces = re.findall(r"\S+\s*|\s+", text) or [""]
        for piece in pieces:
            await asyncio.sleep(self.reply.seconds / len(pieces))
            if piece:
                for event in self._parts_manager.handle_text_delta(vendor_part_id="text", content=piece):
                    yield event
        for index, call in enumerate(calls):
            yield self._parts_manager.handle_tool_call_part(
                vendor_part_id=index, tool_name=call.tool, args=json.dumps(call.arguments)
            )
        self.finish_reason = "length" if output < usage.output else "stop"
        self._usage = RequestUsage(
            input_tokens=usage.prompt,
            output_tokens=output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write + usage.cache_write_1h,
            cache_write_1h_tokens=usage.cache_write_1h,
            output_reasoning_tokens=min(usage.reasoning, output),
        )

    def _counted(self) -> Usage:
        sent = len(self.request.system) + sum(map(_length, self.request.messages))
        return Usage(sent // _CHARACTERS_PER_TOKEN, -(-_length(self.reply) // _CHARACTERS_PER_TOKEN))

    async def close_stream(self) -> None:
        """There is no connection to close."""

    @property
    def model_name(self) -> str:
        return "scripted"

    @property
    def provider_name(self) -> None:
        return None

    @property
    def provider_url(self) -> None:
        return None

    @property
    def timestamp(self) -> datetime:
        return self.started


def _length(message: Message | Reply) -> int:
    return len(message.text) + sum(len(json.dumps(call.arguments)) for call in message.calls)


def _plain(messages: list[ModelMessage]) -> Iterator[Message]:
    for message in messages:
        if isinstance(message, ModelResponse):
            calls = tuple(Call(call.tool_name, call.args_as_dict()) for call in message.tool_calls)
            yield Message("assistant", message.text or "", calls)
            continue
        for part in message.parts:
            if isinstance(part, UserPromptPart | ToolReturnPart):
                yield Message("user" if isinstance(part, UserPromptPart) else "tool", str(part.content))
