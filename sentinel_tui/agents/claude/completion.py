"""One question to Claude Code's model, from a second process that has no tools and stands in an empty folder."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from sentinel_tui.agents.claude import errors
from sentinel_tui.agents.claude.connection import Connection, Frame
from sentinel_tui.agents.claude.metering import Meter
from sentinel_tui.agents.claude.options import completion_options
from sentinel_tui.agents.claude.plugin import Plugin
from sentinel_tui.agents.protocol import PREFLIGHT, AgentError, BudgetReached, Host, Setup

LAST_WORDS_SECONDS = 2


class Completion:
    """One `Agent.complete` request."""

    def __init__(
        self, setup: Setup, host: Host, model: str, system: str, *, is_held: bool, users_plugins: Sequence[str]
    ) -> None:
        """`is_held` says that Claude Code loads Sentinel's plugin here."""
        self._meter = Meter(host, is_stopped=lambda: self._is_leaving, on_refusal=self._refused, main=PREFLIGHT)
        self._plugin = Plugin(self._meter.handlers())
        self._refusal: Exception | None = None
        self._is_leaving = False
        self._is_billed = False
        self._result: asyncio.Future[Frame] = asyncio.get_running_loop().create_future()
        options = partial(completion_options, setup, model, system, self._plugin if is_held else None, users_plugins)
        self._link = Connection(setup, options, self._read)

    async def answer(self, text: str) -> str:
        """However this ends, the process is gone and what it was billed is recorded."""
        asking = asyncio.create_task(self._ask(text))
        try:
            endings: list[asyncio.Future[Any]] = [asking, self._result]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await asyncio.shield(self._leave(asking))
        if self._refusal:
            raise self._refusal
        if not self._result.done():
            raise errors.exited(asking.result())
        result = self._result.result()
        if result["is_error"]:
            raise errors.turn_failed(result.get("result") or result["subtype"], "", result.get("api_error_status"))
        return str(result.get("result") or "")

    async def _ask(self, text: str) -> str:
        """Returns only once the process has failed, with the cause."""
        try:
            await self._plugin.open()
            about = await self._link.open()
            self._meter.note_account(about.get("account") or {})
            await self._link.send(str(uuid4()), text, as_text=True)
        except Exception as error:
            return self._link.explain(error)
        return await self._link.ended()

    async def _leave(self, asking: asyncio.Task[str]) -> None:
        self._is_leaving = True
        if self._is_billed and not (self._result.done() or asking.done()):
            # Interrupted, it still reports the output so far.
            interrupting = asyncio.create_task(self._link.interrupt())
            await asyncio.wait([self._result], timeout=LAST_WORDS_SECONDS)
            interrupting.cancel()
            await asyncio.gather(interrupting, return_exceptions=True)
        asking.cancel()
        await asyncio.wait([asking])
        try:
            if self._result.done():
                if not self._result.result()["is_error"]:
                    await self._meter.settle_whole_reply()
                await self._meter.settle_all()
            await self._link.close(gently=self._result.done())
        finally:
            self._plugin.close()
            self._meter.close()

    def _refused(self, refusal: BudgetReached | AgentError) -> None:
        self._refusal = refusal

    def _read(self, frame: Frame) -> None:
        match frame:
            case {"type": "stream_event", "event": {"type": "message_start", "message": message}}:
                self._is_billed = True
                self._meter.reply_began(message.get("usage") or {})
            case {"type": "result"} if not self._result.done():
                self._meter.read_totals(frame.get("modelUsage") or {})
                self._result.set_result(frame)
