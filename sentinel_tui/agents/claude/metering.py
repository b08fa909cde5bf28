"""Reserves each request of one Claude Code process before it is sent, and charges it by itself when it ends.

The plugin tells of a request three times: when it waits to be sent, when the server has answered, and when Claude Code
has made its record of it. The record has no id, so it is matched by its agent, its model and when it began. A stream
that broke before any of it was read has no record. It counts as dropped once its conversation has moved on.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from msgspec import convert
from msgspec.structs import replace

from sentinel_tui.agents.claude.plugin import Handler
from sentinel_tui.agents.claude.requests import Outgoing, Record, plain_name
from sentinel_tui.agents.claude.totals import Totals, TotalsReader
from sentinel_tui.agents.prompt_bound import PromptBound
from sentinel_tui.agents.protocol import AgentError, BudgetReached, Host
from sentinel_tui.agents.provider_usage import read_usage
from sentinel_tui.agents.tasks import TaskSet
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.spend.usage import Extras, Usage

POLL_SECONDS = 5
RECORD_SECONDS = 1
"""How long the end of a turn waits for a record that may never come."""
LATE_RECORD_SECONDS = 20
"""While other requests could take its reservation, one is kept so long. A busy Claude Code makes records late."""
CHECK_IN_SECONDS = 3
CLOCK_SLACK_MS = 20
REMEMBERED = 200
"""Requests that have ended, to which a late record or a count from the totals may still belong."""
UNHELD = (
    "Claude Code does not let Sentinel's plugin hold its requests, so their cost cannot be reserved. "
    "Sub-agents are refused, and the limit is checked between requests."
)
_UNSIGNED_PROVIDERS = ("firstParty", "vertex", "foundry", "gateway")
"""The others sign a request's body, so it cannot be given a lower cap."""


@dataclass
class _Request:
    """A request, and what the host was last told of it."""

    sent: Outgoing
    principal: str
    id: str = field(default_factory=lambda: uuid4().hex)
    reserving: asyncio.Task[int] | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    is_accepted: bool = False
    record: Record | None = None
    usage: Usage = field(default_factory=Usage)
    written_bytes: int = 0
    searches: int = 0


class Meter:
    """Answers the plugin's messages about requests."""

    def __init__(
        self,
        host: Host,
        *,
        is_stopped: Callable[[], bool],
        on_refusal: Callable[[BudgetReached | AgentError], None],
        main: str = MAIN,
    ) -> None:
        """`main` is the principal of the requests that are no sub-agent's."""
        self._host = host
        self._is_stopped = is_stopped
        self._on_refusal = on_refusal
        self._main = main
        self._open: dict[int, _Request] = {}
        self._ended: deque[_Request] = deque(maxlen=REMEMBERED)
        self._streaming: _Request | None = None
        self._bounds: defaultdict[object, PromptBound] = defaultdict(PromptBound)
        self._totals = TotalsReader()
        self._tasks = TaskSet()
        self.can_cap = False
        self._unplaced_reasoning = 0
        self._unplaced_searches = 0
        self._has_searched = False
        self._checked_in = asyncio.Event()
        self.is_held = False
        """Requests wait for a reservation. Otherwise they are charged afterwards, from the totals."""

    def handlers(self) -> dict[str, Handler]:
        return {"started": self._started, "reserve": self._reserve, "answered": self._answered, "used": self._used}

    def note_account(self, account: Mapping[str, Any]) -> None:
        self.can_cap = account.get("apiProvider", "firstParty") in _UNSIGNED_PROVIDERS

    async def has_started(self) -> bool:
        """Whether the plugin checks in. It does so while Claude Code starts, if it is loaded."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._checked_in.wait(), CHECK_IN_SECONDS)
        return self.is_held

    @property
    def needs_totals(self) -> bool:
        """Some cost is known only from the totals."""
        return self._has_searched or not self.is_held

    @property
    def has_seen_requests(self) -> bool:
        """Under an organisation's guard the plugin loads, but is shown no request."""
        return bool(self._open or self._ended)

    @property
    def is_waiting(self) -> bool:
        """Some request has no reservation yet."""
        return any(request.reserving and not request.reserving.done() for request in self._open.values())

    def reply_began(self, counts: Mapping[str, Any]) -> None:
        """Takes the main agent's prompt count from its stream, in case Claude Code ends before it makes a record."""
        if self.is_held and not self.has_seen_requests:
            self.is_held = False
            self._host.notify(UNHELD)
        self._streaming = next(filter(self._is_main_reply, reversed(self._open.values())), None)
        if self._streaming:
            self._streaming.usage = read_usage(dict(counts))

    def reply_grew(self, text: str) -> None:
        if self._streaming:
            self._streaming.written_bytes += len(text.encode(errors="replace"))

    def start_from(self, totals: Totals) -> None:
        """All in `totals` was charged before this process started."""
        self._totals.growth(totals)

    def read_totals(self, totals: Totals) -> None:
        self._has_searched = any(request.sent.searches for request in self._open.values())
        for model, usage, searches in self._totals.growth(totals):
            if self.is_held:
                self._unplaced_reasoning += usage.reasoning
                self._unplaced_searches += searches
                self._place_details()
            elif usage.total:
                self._host.used(uuid4().hex, self._main, model, usage, extras=Extras(searches=searches))

    def searched(self, count: int) -> None:
        """Takes the number of web searches from a tool's result, where there are no totals."""
        self._unplaced_searches += count
        self._place_details()

    async def settle(self, principal: str) -> None:
        """Charges the conversation of an agent that has stopped."""
        requests = self._requests_of(principal)
        self.settle_later(principal)
        await _records_of(requests, RECORD_SECONDS)

    async def settle_whole_reply(self) -> None:
        """The main agent's last reply came to its end, so its record is sure to come, if late."""
        replies = filter(self._is_main_reply, (*self._ended, *self._open.values()))
        if last := max(replies, key=lambda request: request.sent.number, default=None):
            await _records_of([last], LATE_RECORD_SECONDS)

    async def settle_side_requests(self) -> None:
        await self._wait_for_records([request for request in self._open.values() if not request.sent.has_tools])

    async def settle_all(self) -> None:
        await self._wait_for_records(list(self._open.values()))

    def settle_later(self, principal: str) -> None:
        self._tasks.start(self._wait_for_records(self._requests_of(principal), LATE_RECORD_SECONDS))

    def close(self) -> None:
        """The process has ended."""
        self._tasks.cancel()
        for request in list(self._open.values()):
            self._give_up(request)

    async def _started(self, _: None) -> None:
        self.is_held = True
        self._checked_in.set()

    async def _reserve(self, data: object) -> int | None:
        """The output cap. 0 refuses the request, and None has the plugin ask again."""
        sent = convert(data, Outgoing)
        if any(request.sent.number == sent.number for request in self._ended):
            return 0
        request = self._open.get(sent.number) or self._begin(sent)
        assert request.reserving
        await asyncio.wait([request.reserving], timeout=POLL_SECONDS)
        if self._is_stopped() or request.ended.is_set():
            self._give_up(request)
            return 0
        if request.reserving.done():
            return request.reserving.result()
        return None

    def _begin(self, sent: Outgoing) -> _Request:
        # A conversation has one request at a time, so an earlier one has ended.
        earlier = [request for request in self._open.values() if request.sent.conversation == sent.conversation]
        if earlier:
            self._tasks.start(self._wait_for_records(earlier, LATE_RECORD_SECONDS))
        request = self._open[sent.number] = _Request(sent, sent.agent or self._main)
        self._has_searched |= sent.searches
        request.reserving = self._tasks.start(self._cap(request))
        return request

    async def _cap(self, request: _Request) -> int:
        if self._is_stopped():
            return 0
        sent = request.sent
        self._host.note_pricing(region=sent.region_name)
        try:
            return await self._host.reserve(
                request.id,
                sent.model_id,
                self._bounds[sent.conversation].of_request(sent.size),
                sent.max_tokens,
                principal=request.principal,
                can_cap=self.can_cap and not sent.is_too_large_to_cap,
            )
        except (BudgetReached, AgentError) as refusal:
            self._on_refusal(refusal)
            return 0

    async def _answered(self, answer: Mapping[str, Any]) -> None:
        request = self._open.get(answer["number"])
        if request is None:
            return
        request.is_accepted = answer["is_accepted"]
        if not request.is_accepted:
            self._give_up(request)

    async def _used(self, data: object) -> None:
        if not self.is_held:
            return
        record = convert(data, Record)
        candidates = [each for each in (*self._ended, *self._open.values()) if each.is_accepted and not each.record]
        if not candidates:
            principal, model = record.agent or self._main, plain_name(record.model)
            self._host.used(uuid4().hex, principal, model, record.usage, estimated=not record.is_whole)
            return
        request = min(candidates, key=lambda each: _mismatch(each.sent, record))
        # Dropped tries go first, so that the host corrects their prompts by this count.
        for earlier in list(self._open.values()):
            if earlier.sent.conversation == request.sent.conversation and earlier.sent.number < request.sent.number:
                self._give_up(earlier)
        request.record, request.usage = record, record.usage
        request.principal = record.agent or self._main
        if request.sent.has_tools and record.is_whole:
            self._bounds[request.sent.conversation].counted(record.usage)
        self._end(request)
        self._charge(request)
        self._place_details()

    def _is_main_reply(self, request: _Request) -> bool:
        is_side_request = self._main == MAIN and not request.sent.has_tools
        return request.principal == self._main and request.is_accepted and not is_side_request

    def _requests_of(self, principal: str) -> list[_Request]:
        return [request for request in self._open.values() if request.principal == principal and request.sent.has_tools]

    async def _wait_for_records(self, requests: list[_Request], seconds: float = RECORD_SECONDS) -> None:
        await _records_of(requests, seconds)
        for request in requests:
            self._give_up(request)

    def _give_up(self, request: _Request) -> None:
        """Ends a request that has no record. One that the server never accepted was not billed."""
        if request.ended.is_set():
            return
        self._end(request)
        if request.is_accepted:
            self._host.dropped(request.id, request.usage, request.written_bytes)
        elif request.reserving and not request.reserving.cancel():
            self._host.used(request.id, request.principal, request.sent.model_id, Usage())

    def _end(self, request: _Request) -> None:
        if self._open.pop(request.sent.number, None):
            self._ended.append(request)
        request.ended.set()

    def _charge(self, request: _Request) -> None:
        self._host.used(
            request.id,
            request.principal,
            request.sent.model_id,
            request.usage,
            estimated=not (request.record and request.record.is_whole),
            extras=Extras(searches=request.searches, region=request.sent.region_name),
        )

    def _place_details(self) -> None:
        """A record leaves out web searches, and how much of the output was thinking. They go to the latest requests."""
        recorded = [request for request in reversed(self._ended) if request.record]
        if self._unplaced_searches and recorded:
            request = next((each for each in recorded if each.sent.searches), recorded[0])
            request.searches += self._unplaced_searches
            self._unplaced_searches = 0
            self._charge(request)
        for request in recorded:
            share = min(self._unplaced_reasoning, request.usage.output - request.usage.reasoning)
            if share:
                self._unplaced_reasoning -= share
                request.usage = replace(request.usage, reasoning=request.usage.reasoning + share)
                self._charge(request)


async def _records_of(requests: list[_Request], seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for request in requests:
                await request.ended.wait()


def _mismatch(sent: Outgoing, record: Record) -> tuple[bool, bool, bool, bool, float]:
    """Least for the request that the record is of. The plugin sees a request just after Claude Code begins it."""
    is_earlier = sent.began < record.began - CLOCK_SLACK_MS
    is_other_model = sent.model_id != plain_name(record.model)
    is_other_agent = sent.agent != record.agent
    has_other_mark = is_other_agent and bool(sent.agent)
    return has_other_mark, is_earlier, is_other_model, is_other_agent, abs(sent.began - record.began)
