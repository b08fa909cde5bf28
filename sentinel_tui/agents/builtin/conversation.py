"""One principal's messages: kept valid for any provider, sized for the budget, and saved for resume."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid4

import msgspec
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDefinition

from sentinel_tui.agents.builtin.tokens import PromptSize, is_image, weight
from sentinel_tui.agents.controls import Image
from sentinel_tui.agents.prompt_bound import FRAMING_TOKENS, PROVIDER_TOKENS
from sentinel_tui.agents.toolbox.prompts import UNANSWERED, encodable
from sentinel_tui.spend.prompt_estimates import BYTES_PER_TOKEN


class _Measure(msgspec.Struct, frozen=True):
    """The last prompt that a server counted."""

    tokens: int = 0
    weight: int = 0
    setting: str = ""
    """The model, system prompt and tools that the count holds for."""


class _Saved(msgspec.Struct, frozen=True):
    """A conversation as it is stored."""

    messages: msgspec.Raw
    task: str
    measure: _Measure


class Conversation:
    """The system prompt, tools and messages that the model is sent."""

    def __init__(self, model: str, system: str, tools: Sequence[ToolDefinition] = ()) -> None:
        self.system = system
        self.tools = list(tools)
        self.messages: list[ModelMessage] = []
        self.task = ""
        """The latest prompt, which outlives compaction word for word."""
        fixed = (system + json.dumps([(t.name, t.description, t.parameters_json_schema) for t in tools])).encode()
        self._fixed_weight = len(fixed) + (PROVIDER_TOKENS if tools else FRAMING_TOKENS)
        self._setting = hashlib.sha256(model.encode() + fixed).hexdigest()
        self._measure = _Measure()

    @property
    def has_replies(self) -> bool:
        return any(message.kind == "response" for message in self.messages)

    def size(self) -> PromptSize:
        added = self._weight() - self._measure.weight
        return PromptSize(self._measure.tokens + added, self._measure.tokens + added // BYTES_PER_TOKEN)

    def say(self, text: str) -> None:
        self._set_request([*self._request_parts(), UserPromptPart(encodable(text))])

    def show(self, image: Image) -> None:
        self._set_request(
            [*self._request_parts(), UserPromptPart([BinaryContent(image.data, media_type=image.media_type)])]
        )

    def withdraw_images(self) -> bool:
        """Takes back those that no model has answered. False if there are none."""
        parts = self._request_parts()
        self._set_request([part for part in parts if not is_image(part)])
        return any(map(is_image, parts))

    def set_task(self, task: str) -> None:
        self.task = task
        self.say(task)

    def add_reply(self, response: ModelResponse) -> list[ToolCallPart]:
        """Keeps a whole reply, and returns its tool calls as the model wrote them."""
        if response.usage.input_tokens:
            self._measure = _Measure(response.usage.input_tokens, self._weight(), self._setting)
        calls: dict[str, ToolCallPart] = {}
        parts = list(response.parts)
        for index, part in enumerate(parts):
            if isinstance(part, ToolCallPart):
                if part.tool_call_id in calls:
                    part = replace(part, tool_call_id=f"call_{uuid4().hex}")
                calls[part.tool_call_id] = part
                # Servers refuse a history that holds broken arguments.
                if _is_json_object(part.args):
                    parts[index] = part
                else:
                    parts[index] = replace(part, args="{}")
        if calls or (response.text or "").strip():
            self.messages.append(replace(response, parts=parts))
        return list(calls.values())

    def add_result(self, call: ToolCallPart, text: str) -> None:
        order = [made.tool_call_id for made in self._last_calls()]
        parts = [*self._request_parts(), ToolReturnPart(call.tool_name, encodable(text), call.tool_call_id)]
        # Sub-agents finish in any order, and some providers match results to calls by position.
        parts.sort(key=lambda part: order.index(part.tool_call_id) if isinstance(part, ToolReturnPart) else len(order))
        self._set_request(parts)

    def close_calls(self, text: str = UNANSWERED) -> None:
        """Gives a result to each call that has none: providers refuse a conversation with an open call."""
        answered = {part.tool_call_id for part in self._request_parts() if isinstance(part, ToolReturnPart)}
        for call in self._last_calls():
            if call.tool_call_id not in answered:
                self.add_result(call, text)

    def restart_from(self, notes: str) -> None:
        unseen_images = list(filter(is_image, self._request_parts()))
        self.messages, self._measure = [], _Measure()
        self._set_request([UserPromptPart(encodable(notes)), *unseen_images])
        if self.task:
            self.say(self.task)

    def withdraw_task(self) -> None:
        """Takes back the latest prompt, unless a model has answered it."""
        self._set_request([part for part in self._request_parts() if part.content != encodable(self.task)])
        self._measure = _Measure()

    def dump(self) -> bytes:
        messages = msgspec.Raw(ModelMessagesTypeAdapter.dump_json(self.messages))
        return msgspec.json.encode(_Saved(messages, encodable(self.task), self._measure))

    def load(self, data: bytes) -> bool:
        """Takes up what `dump` gave. False if it is something else."""
        try:
            saved = msgspec.json.decode(data, type=_Saved)
            self.messages = ModelMessagesTypeAdapter.validate_json(bytes(saved.messages))
        except (ValueError, msgspec.DecodeError):
            return False
        self.task = saved.task
        if saved.measure.setting == self._setting:
            self._measure = saved.measure
        else:
            self._measure = _Measure()
        self.close_calls()
        return True

    def _weight(self) -> int:
        return self._fixed_weight + weight(self.messages)

    def _last_calls(self) -> list[ToolCallPart]:
        return next((message.tool_calls for message in reversed(self.messages) if message.kind == "response"), [])

    def _request_parts(self) -> list[UserPromptPart | ToolReturnPart]:
        """What has been added since the last reply."""
        if not self.messages or self.messages[-1].kind == "response":
            return []
        return [part for part in self.messages[-1].parts if isinstance(part, UserPromptPart | ToolReturnPart)]

    def _set_request(self, parts: list[UserPromptPart | ToolReturnPart]) -> None:
        if self.messages and self.messages[-1].kind == "request":
            self.messages.pop()
        if parts:
            self.messages.append(ModelRequest(parts))


def _is_json_object(arguments: object) -> bool:
    try:
        if isinstance(arguments, str):
            arguments = msgspec.json.decode(arguments)
        return isinstance(arguments, dict)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return False
