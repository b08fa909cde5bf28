"""Token counts: bounded before a request, and read or estimated after it."""

import math
from collections.abc import Iterable

from msgspec import Struct
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart

from sentinel_tui.agents.usage_estimator import BYTES_PER_TOKEN
from sentinel_tui.spend.usage import Usage

TOKENS_A_SECOND = 100
"""For a stream that was cut, whose reasoning may have been hidden."""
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
        total += max(_bytes(message), written) + _PART_MARKUP * len(message.parts)
    return total


def metered(
    response: ModelResponse | None, size: PromptSize, cap: int, *, whole: bool, seconds: float
) -> tuple[Usage, bool]:
    """A request's usage, and whether any of it had to be estimated. `seconds` is how long it ran."""
    # Some servers send nothing until the model has finished reasoning.
    response = response or ModelResponse([])
    sent = response.usage
    written = math.ceil(_bytes(response) / BYTES_PER_TOKEN)
    if not whole:
        written = max(written, int(seconds * TOKENS_A_SECOND))
    written = min(cap, written)
    output_known = whole and (sent.output_tokens > 0 or not written)
    uncached = max(0, sent.input_tokens - sent.cache_read_tokens - sent.cache_write_tokens)
    usage = Usage(
        input=uncached if sent.input_tokens else size.estimate,
        output=sent.output_tokens if output_known else max(sent.output_tokens, written),
        cache_read=sent.cache_read_tokens,
        cache_write=max(0, sent.cache_write_tokens - sent.cache_write_1h_tokens),
        cache_write_1h=sent.cache_write_1h_tokens,
        reasoning=sent.output_reasoning_tokens,
    )
    return usage, not (output_known and sent.input_tokens)


def _bytes(message: ModelMessage) -> int:
    texts = []
    for part in message.parts:
        texts += [str(getattr(part, name, "")) for name in ("content", "tool_name", "tool_call_id")]
        if isinstance(part, ToolCallPart):
            texts.append(str(part.args))
    return sum(len(text.encode(errors="replace")) for text in texts)
