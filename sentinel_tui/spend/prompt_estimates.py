"""The likely size and caching of a prompt that no provider counted, from the session's prompts that were counted."""

import math
from collections import defaultdict
from typing import NamedTuple

from sentinel_tui.spend.usage import Usage

BYTES_PER_TOKEN = 3
"""For estimates. It errs toward more tokens for code."""


def tokens_in(size: int) -> int:
    """`size` is in bytes."""
    return math.ceil(max(size, 0) / BYTES_PER_TOKEN)


class _Count(NamedTuple):
    bound: int
    usage: Usage


class PromptEstimates:
    """For one model. A prompt's bound has a token for each byte that the provider has not counted yet."""

    def __init__(self) -> None:
        self._earliest: dict[str, _Count] = {}
        self._latest: dict[str, Usage] = {}
        """Both by principal."""
        self._sums: defaultdict[bool, Usage] = defaultdict(Usage)
        """By whether a request was its principal's first, which finds less in the cache."""

    def note(self, principal: str, bound: int, usage: Usage, *, is_first: bool) -> None:
        self._earliest.setdefault(principal, _Count(bound, usage))
        self._latest[principal] = usage
        self._sums[is_first] += usage

    def size(self, principal: str, bound: int) -> int:
        """Goes by the conversation's last count, or else by the start of the conversation that is most like it."""
        latest = self._latest.get(principal)
        if latest and latest.prompt <= bound:
            return latest.prompt + tokens_in(bound - latest.total)
        alike = min(self._earliest.values(), key=lambda count: abs(count.bound - bound), default=None)
        if alike:
            return math.ceil(bound * alike.usage.prompt / max(alike.bound, alike.usage.prompt))
        return tokens_in(bound)

    def cached_as_usual(self, size: int, *, is_first: bool) -> Usage:
        """A prompt of this size, with the shares that such prompts have read from the cache and written to it."""
        sums = self._sums[is_first]
        # Small prompts say nothing of the rest of a larger one.
        whole = max(sums.prompt, size, 1)
        read, written, written_1h = (
            size * tokens // whole for tokens in (sums.cache_read, sums.cache_write, sums.cache_write_1h)
        )
        uncached = size - read - written - written_1h
        return Usage(input=uncached, cache_read=read, cache_write=written, cache_write_1h=written_1h)
