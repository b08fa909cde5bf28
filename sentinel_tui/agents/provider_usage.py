"""Reads the token counts of a reply, in the form of each provider's API and in Pi's."""

from sentinel_tui.agents.child import Message
from sentinel_tui.spend.usage import Usage


def read_usage(counts: Message) -> Usage:
    """Counts in no known form are read as none."""
    if "promptTokenCount" in counts:
        return _gemini(counts)
    if "prompt_tokens" in counts:
        return _openai(counts, "prompt_tokens", "completion_tokens")
    if "input_tokens_details" in counts:
        return _openai(counts, "input_tokens", "output_tokens")
    if "inputTokens" in counts:
        return _bedrock(counts)
    if "cacheRead" in counts:
        return _pi(counts)
    return _anthropic(counts)


def _count(counts: Message, *path: str) -> int:
    for name in path[:-1]:
        counts = counts.get(name) or {}
    return int(counts.get(path[-1]) or 0)


def _gemini(counts: Message) -> Usage:
    cached = _count(counts, "cachedContentTokenCount")
    thought = _count(counts, "thoughtsTokenCount")
    return Usage(
        input=_count(counts, "promptTokenCount") + _count(counts, "toolUsePromptTokenCount") - cached,
        output=_count(counts, "candidatesTokenCount") + thought,
        cache_read=cached,
        reasoning=thought,
    )


def _openai(counts: Message, prompt: str, output: str) -> Usage:
    cached = _count(counts, f"{prompt}_details", "cached_tokens") or _count(counts, "prompt_cache_hit_tokens")
    written = _count(counts, f"{prompt}_details", "cache_write_tokens")
    # Some servers count reasoning in the total alone.
    beyond_prompt = _count(counts, "total_tokens") - _count(counts, prompt)
    return Usage(
        input=max(0, _count(counts, prompt) - cached - written),
        output=max(_count(counts, output), beyond_prompt),
        cache_read=cached,
        cache_write=written,
        reasoning=_count(counts, f"{output}_details", "reasoning_tokens"),
    )


def _anthropic(counts: Message) -> Usage:
    long_lived = _count(counts, "cache_creation", "ephemeral_1h_input_tokens")
    return Usage(
        input=_count(counts, "input_tokens"),
        output=_count(counts, "output_tokens"),
        cache_read=_count(counts, "cache_read_input_tokens"),
        cache_write=max(0, _count(counts, "cache_creation_input_tokens") - long_lived),
        cache_write_1h=long_lived,
    )


def _bedrock(counts: Message) -> Usage:
    return Usage(
        input=_count(counts, "inputTokens"),
        output=_count(counts, "outputTokens"),
        cache_read=_count(counts, "cacheReadInputTokens"),
        cache_write=_count(counts, "cacheWriteInputTokens"),
    )


def _pi(counts: Message) -> Usage:
    long_lived = _count(counts, "cacheWrite1h")
    return Usage(
        input=_count(counts, "input"),
        output=_count(counts, "output"),
        cache_read=_count(counts, "cacheRead"),
        cache_write=_count(counts, "cacheWrite") - long_lived,
        cache_write_1h=long_lived,
        reasoning=_count(counts, "reasoning"),
    )
