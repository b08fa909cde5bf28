"""Token counts: bounded before a request, and read or estimated after it."""

from collections.abc import Iterable
from itertools import filterfalse

from msgspec import Struct
from msgspec.structs import replace
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, UserPromptPart

from sentinel_tui.agents.prompt_bound import IMAGE_TOKENS
from sentinel_tui.spend.prompt_estimates import tokens_in
from sentinel_tui.spend.usage import Usage

_PART_MARKUP = 40


class PromptSize(Struct, frozen=True):
    """A prompt's tokens: an upper bound, and a best guess."""

    bound: int
    estimate: int


def weight(messages: Iterable[ModelMessage]) -> int:
    """The most tokens that these messages can take in a prompt."""
    total = 0
    for message in messages:
        # Hidden reasoning is sent back too, and only the reply's usage tells its length.
        written = 0
        if message.kind == "response":
            written = message.usage.output_tokens
        total += max(size_in_bytes(message), written) + _PART_MARKUP * len(message.parts)
    return total


def reported(response: ModelResponse) -> Usage:
    """What the server has counted so far."""
    sent = response.usage
    return Usage(
        input=max(0, sent.input_tokens - sent.cache_read_tokens - sent.cache_write_tokens),
        output=sent.output_tokens,
        cache_read=sent.cache_read_tokens,
        cache_write=max(0, sent.cache_write_tokens - sent.cache_write_1h_tokens),
        cache_write_1h=sent.cache_write_1h_tokens,
        reasoning=sent.output_reasoning_tokens,
    )


def metered(response: ModelResponse, size: PromptSize, cap: int) -> tuple[Usage, bool]:
    """A whole reply's usage, and whether any of it had to be estimated: some servers count nothing."""
    counted = reported(response)
    usage = counted
    if not counted.prompt:
        usage = replace(usage, input=size.estimate)
    if not counted.output:
        usage = replace(usage, output=min(cap, tokens_in(size_in_bytes(response))))
    return usage, usage != counted


def is_image(part: object) -> bool:
    return isinstance(part, UserPromptPart) and not isinstance(part.content, str)


def size_in_bytes(message: ModelMessage) -> int:
    """An image counts as the most tokens that it can take."""
    texts = []
    for part in filterfalse(is_image, message.parts):
        texts += [str(getattr(part, name, "")) for name in ("content", "tool_name", "tool_call_id")]
        if isinstance(part, ToolCallPart):
            texts.append(str(part.args))
    return sum(len(text.encode(errors="replace")) for text in texts) + IMAGE_TOKENS * sum(map(is_image, message.parts))
