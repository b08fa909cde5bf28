"""What a session knows of its requests that have no final count: those in flight, and those that were dropped."""

import math
from time import monotonic

from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.spend.usage import Usage

BYTES_PER_TOKEN = 3
"""For estimates. It errs toward more tokens for code."""
TOKENS_A_SECOND = 100
"""For a stream that was cut, whose reasoning may have been hidden."""


class OpenRequest(Struct, frozen=True):
    """A reserved request. `prompt_tokens` and `cap` are the most that it can use."""

    id: str
    principal: str
    model: str
    prompt_tokens: int
    cap: int
    began: float

    def dropped_usage(self, known: Usage, written_bytes: int) -> Usage:
        """What it may have used, given what the provider had reported and how much of the reply had arrived."""
        written = math.ceil(written_bytes / BYTES_PER_TOKEN)
        hidden = int((monotonic() - self.began) * TOKENS_A_SECOND)
        usage = replace(known, output=max(known.output, min(self.cap, max(written, hidden))))
        if known.prompt:
            return usage
        return replace(usage, input=self.prompt_tokens)


class OpenRequests:
    """One session's open requests, and what the providers' counts have shown about the bounds of their prompts."""

    def __init__(self) -> None:
        self._in_flight: dict[str, OpenRequest] = {}
        self._uncounted: list[tuple[OpenRequest, Usage]] = []
        """Dropped requests that are charged for their prompt's bound, each with that charge."""
        self._least_bound: dict[str, int] = {}
        """By model, the largest prompt that was counted above its bound."""

    def bound(self, model: str, prompt_tokens: int) -> int:
        """A provider that once counted more than a prompt could hold may do so for any prompt."""
        return max(prompt_tokens, self._least_bound.get(model, 0))

    def add(self, request: OpenRequest) -> None:
        self._in_flight[request.id] = request

    def ids(self) -> list[str]:
        return list(self._in_flight)

    def pop(self, request_id: str) -> OpenRequest | None:
        return self._in_flight.pop(request_id, None)

    def note_uncounted(self, request: OpenRequest, charged: Usage) -> None:
        self._uncounted.append((request, charged))

    def note_late_count(self, request_id: str) -> None:
        """The request was taken for dropped, but has its own count after all. No estimate may replace that."""
        self._uncounted = [each for each in self._uncounted if each[0].id != request_id]

    def note_count(self, request: OpenRequest, usage: Usage) -> list[tuple[OpenRequest, Usage]]:
        """Takes a provider's count, and returns the dropped requests that it gives closer figures for.

        A dropped request's prompt was no larger than its retry's, plus whatever the retry left out.
        """
        if usage.prompt > request.prompt_tokens:
            self._least_bound[request.model] = self.bound(request.model, usage.prompt)
        corrected, others = [], []
        for dropped, charged in self._uncounted:
            if (dropped.principal, dropped.model) != (request.principal, request.model):
                others.append((dropped, charged))
                continue
            left_out = max(0, dropped.prompt_tokens - request.prompt_tokens)
            prompt = min(usage.prompt + left_out, self.bound(dropped.model, dropped.prompt_tokens))
            corrected.append((dropped, replace(charged, input=prompt)))
        self._uncounted = others
        return corrected
