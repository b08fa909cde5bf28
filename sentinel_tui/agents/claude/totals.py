"""Claude Code's running totals, by model. They say nothing of single requests, and carry over from before a resume."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import astuple

from sentinel_tui.agents.claude.requests import plain_name
from sentinel_tui.spend.usage import Usage

Totals = Mapping[str, Mapping[str, Any]]


class Growth(NamedTuple):
    """What one model has used since the totals were last read."""

    model: str
    usage: Usage
    searches: int


class TotalsReader:
    """Remembers the last totals."""

    def __init__(self) -> None:
        self._last: dict[str, Growth] = {}

    def growth(self, totals: Totals) -> list[Growth]:
        grown = []
        for model, counts in totals.items():
            before = self._last.get(model, Growth(model, Usage(), 0))
            # Two readings can arrive out of order.
            usage = Usage(*map(max, astuple(_usage(counts)), astuple(before.usage)))
            searches = max(counts.get("webSearchRequests", 0), before.searches)
            self._last[model] = Growth(model, usage, searches)
            grown.append(Growth(plain_name(model), usage - before.usage, searches - before.searches))
        return grown


def _usage(counts: Mapping[str, Any]) -> Usage:
    for_an_hour = counts.get("cacheCreationEphemeral1hInputTokens", 0)
    return Usage(
        input=counts["inputTokens"],
        output=counts["outputTokens"],
        cache_read=counts["cacheReadInputTokens"],
        cache_write=counts["cacheCreationInputTokens"] - for_an_hour,
        cache_write_1h=for_an_hour,
        reasoning=counts.get("thinkingTokens", 0),
    )
