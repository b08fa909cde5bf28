"""Counts each request as it is seen, and makes up the rest from Claude Code's own running totals.

The stream leaves out a sub-agent's output tokens and whole side requests (compaction, a fetched page's summary).
The totals hold them all, but say nothing of single requests, and carry over from before a resume.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from msgspec.structs import astuple, replace

from sentinel_tui.agents.protocol import Host
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.spend.usage import NO_EXTRAS, Extras, Usage

Totals = Mapping[str, Mapping[str, Any]]


@dataclass
class _Entry:
    """One usage record, as the host was last told it."""

    id: str
    principal: str
    model: str
    usage: Usage
    estimated: bool = False
    extras: Extras = NO_EXTRAS


class Meter:
    """Reports the usage of one Claude Code process to the host."""

    def __init__(self, host: Host, main: str = MAIN) -> None:
        """`main` is the principal whose replies stream."""
        self._host = host
        self._main = main
        self._baseline: dict[str, Usage] = {}
        self._searches: dict[str, int] = {}
        """By model: those already charged."""
        self._requests: dict[str, _Entry] = {}
        self._remainders: dict[tuple[str, str], _Entry] = {}
        self._streaming: _Entry | None = None
        self._cut_short = False
        self.model = ""

    def start_from(self, totals: Totals) -> None:
        """All in `totals` is already accounted for. No request may be in flight."""
        self._baseline = {model: _from_totals(counts) for model, counts in totals.items()}
        self._searches = {model: counts.get("webSearchRequests", 0) for model, counts in totals.items()}
        self._requests.clear()
        self._remainders.clear()
        self._cut_short = False

    def saw(self, principal: str, message: Mapping[str, Any], *, streaming: bool = False) -> None:
        """A response's first sign. Its later blocks repeat the same counts."""
        if message["id"] in self._requests:
            return
        # Gateways have been known to reuse message ids, so the host gets one of ours.
        entry = self._requests[message["id"]] = _Entry(uuid4().hex, principal, message["model"], Usage())
        if principal == self._main:
            self._streaming = entry if streaming else None
        self._record(entry, _from_message(message.get("usage") or {}, Usage()))

    def streamed(self, event: Mapping[str, Any]) -> None:
        match event:
            case {"type": "message_start", "message": message}:
                self.saw(self._main, message, streaming=True)
            case {"type": "message_delta", "delta": delta}:
                self.stream_ended(event.get("usage"), cut_short=not delta.get("stop_reason"))

    def stream_ended(self, counts: Mapping[str, Any] | None = None, *, cut_short: bool = False) -> None:
        """For a stream cut short the server never reports the output, and the totals hold a guess at it."""
        self._cut_short |= cut_short
        if self._streaming and counts:
            self._record(self._streaming, _from_message(counts, self._streaming.usage))
        self._streaming = None

    def reconcile(self, totals: Totals, principal: str = MAIN) -> None:
        """Charges `principal` with whatever the totals hold beyond all that is recorded."""
        for model, counts in totals.items():
            missing = _from_totals(counts) - self._baseline.get(model, Usage())
            context = 0
            for entry in self._requests.values():
                if entry is not self._streaming and self._listed_as(entry.model, totals) == model:
                    missing -= entry.usage
                    # Whose output is missing is not known, so it is priced as that of the longest sub-agent prompt.
                    if entry.principal != self._main:
                        context = max(context, entry.usage.prompt)
            missing = Usage(*(max(count, 0) for count in astuple(missing)))
            name = counts.get("canonicalModel") or plain_name(model)
            own = self._remainders.setdefault((model, principal), _Entry(uuid4().hex, principal, name, Usage()))
            # A remainder shrinks when a request that it stood for is seen after all.
            for (listed, _), other in self._remainders.items():
                if listed == model and other is not own:
                    self._record(other, Usage(*map(min, astuple(other.usage), astuple(missing))))
                    missing -= other.usage
            own.estimated = self._cut_short
            searches = max(counts.get("webSearchRequests", 0) - self._searches.get(model, 0), 0)
            self._searches[model] = self._searches.get(model, 0) + searches
            extras = Extras(context, own.extras.searches + searches)
            self._record(own, replace(missing, reasoning=min(missing.reasoning, missing.output)), extras)

    def _listed_as(self, served: str, totals: Totals) -> str:
        """Totals go by the name that was asked for, and a response by the name that the server chose."""
        if self.model in totals and plain_name(self.model) == served:
            return self.model
        alike = (name for name, counts in totals.items() if served.startswith(counts.get("canonicalModel") or name))
        if self.model in totals:
            fallback = self.model
        else:
            fallback = next(iter(totals))
        return next((name for name in totals if plain_name(name) == served), None) or max(
            alike, key=len, default=fallback
        )

    def _record(self, entry: _Entry, usage: Usage, extras: Extras | None = None) -> None:
        extras = extras or entry.extras
        if (usage, extras) != (entry.usage, entry.extras) and (usage.total or entry.usage.total):
            entry.usage, entry.extras = usage, extras
            self._host.used(entry.id, entry.principal, entry.model, usage, estimated=entry.estimated, extras=extras)


def is_subscription(account: Mapping[str, Any]) -> bool:
    """A key or a cloud provider is billed by the token, even beside a login."""
    if account.get("apiKeySource", "none") != "none" or account.get("apiProvider", "firstParty") != "firstParty":
        return False
    return bool(account.get("subscriptionType")) or account.get("tokenSource") == "CLAUDE_CODE_OAUTH_TOKEN"


def plain_name(model: str) -> str:
    """Without a context-size mark such as `[1m]`."""
    return model.partition("[")[0]


def _from_message(counts: Mapping[str, Any], before: Usage) -> Usage:
    """A count that a later event leaves out, or gives as zero, stands as it was."""
    written = counts.get("cache_creation_input_tokens") or before.cache_write + before.cache_write_1h
    for_an_hour = (counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or before.cache_write_1h
    return Usage(
        input=counts.get("input_tokens") or before.input,
        output=counts.get("output_tokens") or before.output,
        cache_read=counts.get("cache_read_input_tokens") or before.cache_read,
        cache_write=max(written - for_an_hour, 0),
        cache_write_1h=for_an_hour,
        reasoning=(counts.get("output_tokens_details") or {}).get("thinking_tokens") or before.reasoning,
    )


def _from_totals(counts: Mapping[str, Any]) -> Usage:
    for_an_hour = counts.get("cacheCreationEphemeral1hInputTokens", 0)
    return Usage(
        input=counts["inputTokens"],
        output=counts["outputTokens"],
        cache_read=counts["cacheReadInputTokens"],
        cache_write=counts["cacheCreationInputTokens"] - for_an_hour,
        cache_write_1h=for_an_hour,
        reasoning=counts.get("thinkingTokens", 0),
    )
