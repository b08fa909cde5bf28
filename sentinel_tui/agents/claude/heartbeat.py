"""Notices when Claude Code stops answering, or its model stays silent."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from sentinel_tui.agents.claude.metering import Meter
from sentinel_tui.agents.claude.replies import Frame
from sentinel_tui.agents.protocol import Host

PING_SECONDS = 5.0
SILENCE_SECONDS = 60.0


class Heartbeat:
    """Pings Claude Code, and times the wait for each reply."""

    def __init__(self, host: Host, meter: Meter) -> None:
        self._host = host
        self._meter = meter
        self._waiting_since: float | None = None

    def read(self, frame: Frame) -> None:
        match frame:
            case {"type": "assistant" | "result"} | {"subtype": "api_retry"}:
                self._waiting_since = None
            case {"type": "system", "subtype": "status", "status": "requesting"}:
                self._waiting_since = time.monotonic()
            case {"type": "stream_event"} if self._waiting_since:
                self._waiting_since = time.monotonic()

    async def watch(self, ping: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(PING_SECONDS)
            await ping()
            if self._waiting_since and self._meter.is_waiting:
                self._waiting_since = time.monotonic()
            if self._waiting_since and time.monotonic() - self._waiting_since > SILENCE_SECONDS:
                self._waiting_since = time.monotonic()
                self._host.notify("The model has sent nothing for a while. Claude Code is still waiting for it.")
