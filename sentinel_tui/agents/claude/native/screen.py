"""Sentinel's orders to Claude Code's screen. The plugin polls for them, since nothing can call into it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from sentinel_tui.agents.claude.metering import POLL_SECONDS
from sentinel_tui.agents.claude.plugin import Handler

Order = dict[str, Any]


class Dismissed(Exception):
    """The person closed a question without answering."""


class CannotAsk(Exception):
    """Claude Code refused to show a question."""


class Screen:
    """Keeps each order until the plugin says that it has it."""

    def __init__(self) -> None:
        self._numbers = count(1)
        self._orders: list[Order] = []
        self._has_orders = asyncio.Event()
        self._status = ""
        self._question: Order = {}
        self._choices: dict[int, asyncio.Future[str]] = {}

    def handlers(self) -> dict[str, Handler]:
        return {"orders": self._orders_after, "chosen": self._chosen}

    def order(self, kind: str, **fields: object) -> None:
        self._orders.append({"kind": kind, "number": next(self._numbers), **fields})
        self._has_orders.set()

    def show_status(self, text: str) -> None:
        self._status = text
        self.order("status", text=text)

    def show_notice(self, text: str) -> None:
        for line in text.splitlines():
            self.order("notice", text=line)

    def redraw(self) -> None:
        """Claude Code has loaded the plugin again, which cleared all that it showed."""
        if self._question:
            self.order("ask", **self._question)

    async def ask(self, text: str, labels: Sequence[str]) -> str:
        """The label that the person chose, or what they wrote."""
        question = next(self._numbers)
        choice: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._choices[question] = choice
        self._question = {"question": question, "text": text, "labels": labels}
        self.order("ask", **self._question)
        try:
            return await choice
        finally:
            del self._choices[question]
            self._question = {}
            self.order("close")

    async def _orders_after(self, last: int) -> list[Order]:
        self._orders = [order for order in self._orders if order["number"] > last]
        if not self._orders:
            self._has_orders.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_orders.wait(), POLL_SECONDS)
        # The plugin replaces the status while Sentinel does not answer, so a quiet poll brings it back.
        if not self._orders and self._status:
            self.show_status(self._status)
        return self._orders

    async def _chosen(self, answer: dict[str, Any]) -> None:
        choice = self._choices.get(answer["question"])
        if choice is None or choice.done():
            return
        if "failure" in answer:
            choice.set_exception(CannotAsk(answer["failure"]))
        elif "choice" in answer:
            choice.set_result(answer["choice"])
        else:
            choice.set_exception(Dismissed())
