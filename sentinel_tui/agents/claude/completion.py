"""One question to Claude Code's model, from a second process that has no tools and stands in an empty folder."""

import asyncio
from functools import partial
from typing import Any
from uuid import uuid4

from sentinel_tui.agents.claude import errors
from sentinel_tui.agents.claude.connection import Connection, Frame
from sentinel_tui.agents.claude.metering import Meter
from sentinel_tui.agents.claude.options import completion_options
from sentinel_tui.agents.protocol import PREFLIGHT, Host, Setup

LAST_WORDS_SECONDS = 2


class Completion:
    """One `Agent.complete` request."""

    def __init__(self, setup: Setup, host: Host, model: str, system: str) -> None:
        self._meter = Meter(host, PREFLIGHT)
        self._meter.model = model
        self._is_billed = False
        self._result: asyncio.Future[Frame] = asyncio.get_running_loop().create_future()
        self._link = Connection(setup, partial(completion_options, setup, model, system), self._read)

    async def answer(self, text: str) -> str:
        """However this ends, the process is gone and what it was billed is recorded."""
        asking = asyncio.create_task(self._ask(text))
        try:
            endings: list[asyncio.Future[Any]] = [asking, self._result]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await asyncio.shield(self._leave(asking))
        if not self._result.done():
            raise errors.exited(asking.result())
        result = self._result.result()
        if result["is_error"]:
            raise errors.turn_failed(result.get("result") or result["subtype"], "", result.get("api_error_status"))
        return str(result.get("result") or "")

    async def _ask(self, text: str) -> str:
        """Returns only once the process has failed, with the cause."""
        try:
            await self._link.open()
            await self._link.send(str(uuid4()), text, as_text=True)
        except Exception as error:
            return self._link.explain(error)
        return await self._link.ended()

    async def _leave(self, asking: asyncio.Task[str]) -> None:
        if self._is_billed and not (self._result.done() or asking.done()):
            # Interrupted, it still reports the output so far.
            interrupting = asyncio.create_task(self._link.interrupt())
            await asyncio.wait([self._result], timeout=LAST_WORDS_SECONDS)
            interrupting.cancel()
            await asyncio.gather(interrupting, return_exceptions=True)
        asking.cancel()
        await asyncio.wait([asking])
        await self._link.close(gently=self._result.done())

    def _read(self, frame: Frame) -> None:
        match frame:
            case {"type": "stream_event", "event": event}:
                self._is_billed = True
                self._meter.streamed(event)
            case {"type": "result"} if not self._result.done():
                self._meter.stream_ended()
                self._meter.reconcile(frame.get("modelUsage") or {}, PREFLIGHT)
                self._result.set_result(frame)
