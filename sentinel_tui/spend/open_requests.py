"""What a session knows of its requests that have no final count: those in flight, and those that were dropped."""

from collections import defaultdict
from time import monotonic

from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.spend.prompt_estimates import PromptEstimates, tokens_in
from sentinel_tui.spend.usage import Usage

TOKENS_A_SECOND = 100
"""For a stream that was cut, whose reasoning may have been hidden."""
REVISIONS = 10
"""So many later counts bear on a dropped prompt's estimate. Its retry's always does."""


class OpenRequest(Struct, frozen=True):
    """A reserved request. `prompt_tokens` and `cap` are the most that it can use."""

    id: str
    principal: str
    model: str
    prompt_tokens: int
    cap: int
    began: float


class DroppedRequest(Struct, frozen=True):
    """A request that ended with no final count. The meter shows `likely`, and the limits count `most`."""

    request: OpenRequest
    likely: Usage
    most: Usage
    is_prompt_counted: bool
    is_retried: bool = False
    revisions: int = 0


class OpenRequests:
    """One session's open requests, and what the providers' counts have shown about their prompts."""

    def __init__(self) -> None:
        self._in_flight: dict[str, OpenRequest] = {}
        self._uncounted: dict[str, DroppedRequest] = {}
        """Dropped requests whose prompt has no count, and whose estimate may still change."""
        self._first_ids: dict[tuple[str, str], str] = {}
        """Each principal's first request to each model."""
        self._estimates: defaultdict[str, PromptEstimates] = defaultdict(PromptEstimates)
        self._least_bound: dict[str, int] = {}
        """By model, the largest prompt that was counted above its bound."""

    def bound(self, model: str, prompt_tokens: int) -> int:
        """A provider that once counted more than a prompt could hold may do so for any prompt."""
        return max(prompt_tokens, self._least_bound.get(model, 0))

    def add(self, request: OpenRequest) -> None:
        self._in_flight[request.id] = request
        self._first_ids.setdefault((request.principal, request.model), request.id)

    def ids(self) -> list[str]:
        return list(self._in_flight)

    def pop(self, request_id: str) -> OpenRequest | None:
        """For a request that has figures of its own. If it was taken for dropped, no estimate may replace them."""
        self._uncounted.pop(request_id, None)
        return self._in_flight.pop(request_id, None)

    def drop(self, request_id: str, known: Usage, written_bytes: int) -> DroppedRequest | None:
        """Takes what the provider had reported, and how much of the reply had arrived. None if it is not in flight."""
        request = self._in_flight.pop(request_id, None)
        if request is None:
            return None
        seen = max(known.output, min(request.cap, tokens_in(written_bytes)))
        hidden = min(request.cap, int((monotonic() - request.began) * TOKENS_A_SECOND))
        likely, most = replace(known, output=seen), replace(known, output=max(seen, hidden))
        if known.prompt:
            return DroppedRequest(request, likely, most, is_prompt_counted=True)
        dropped = DroppedRequest(request, likely, replace(most, input=request.prompt_tokens), is_prompt_counted=False)
        self._uncounted[request_id] = self._estimated(dropped)
        return self._uncounted[request_id]

    def note_count(self, request: OpenRequest, usage: Usage) -> list[DroppedRequest]:
        """Takes a provider's count, and returns the dropped requests that it gives closer figures for."""
        if usage.prompt > request.prompt_tokens:
            self._least_bound[request.model] = self.bound(request.model, usage.prompt)
        is_first = self._is_first(request)
        self._estimates[request.model].note(request.principal, request.prompt_tokens, usage, is_first=is_first)
        corrected = []
        for dropped in [each for each in self._uncounted.values() if each.request.model == request.model]:
            closer = self._uncounted[dropped.request.id] = self._revised(dropped, request, usage)
            if closer.is_retried and closer.revisions >= REVISIONS:
                del self._uncounted[dropped.request.id]
            if (closer.likely, closer.most) != (dropped.likely, dropped.most):
                corrected.append(closer)
        return corrected

    def _revised(self, dropped: DroppedRequest, counted: OpenRequest, usage: Usage) -> DroppedRequest:
        dropped = replace(dropped, revisions=dropped.revisions + 1)
        if dropped.is_retried:
            return self._with_size(dropped, dropped.likely.prompt)
        if dropped.request.principal == counted.principal:
            return self._like_retry(dropped, counted, usage)
        if dropped.revisions <= REVISIONS:
            return self._estimated(dropped)
        return dropped

    def _is_first(self, request: OpenRequest) -> bool:
        return self._first_ids[request.principal, request.model] == request.id

    def _estimated(self, dropped: DroppedRequest) -> DroppedRequest:
        request = dropped.request
        return self._with_size(dropped, self._estimates[request.model].size(request.principal, request.prompt_tokens))

    def _like_retry(self, dropped: DroppedRequest, retry: OpenRequest, usage: Usage) -> DroppedRequest:
        """A dropped request's prompt was no larger than its retry's, plus whatever the retry left out."""
        left_out = max(0, dropped.request.prompt_tokens - retry.prompt_tokens)
        most = min(usage.prompt + left_out, self.bound(retry.model, dropped.request.prompt_tokens))
        bounded = replace(dropped, most=replace(dropped.most, input=most), is_retried=True)
        return self._with_size(bounded, min(usage.prompt + tokens_in(left_out), most))

    def _with_size(self, dropped: DroppedRequest, size: int) -> DroppedRequest:
        request = dropped.request
        prompt = self._estimates[request.model].cached_as_usual(size, is_first=self._is_first(request))
        return replace(dropped, likely=replace(prompt, output=dropped.likely.output))
