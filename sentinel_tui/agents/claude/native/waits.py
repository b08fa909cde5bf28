"""The questions of the plugin's that can take as long as a card does."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from sentinel_tui.agents.claude.metering import POLL_SECONDS


class Waits:
    """One request may last only so long, so the plugin asks again and again. Each question is worked on once."""

    def __init__(self) -> None:
        self._answers: dict[str, asyncio.Task[object]] = {}

    async def poll(self, key: str, work: Callable[[], Coroutine[Any, Any, object]]) -> object:
        """The answer, or None while there is none yet."""
        if key not in self._answers:
            self._answers[key] = asyncio.create_task(work())
        answer = self._answers[key]
        await asyncio.wait([answer], timeout=POLL_SECONDS)
        if answer.done() and not answer.cancelled():
            return answer.result()
        return None

    def withdraw(self, key: str) -> bool:
        """Cancels the question, if it is still open. Says whether it had been asked."""
        answer = self._answers.pop(key, None)
        if answer:
            answer.cancel()
        return answer is not None

    def close(self) -> None:
        for key in list(self._answers):
            self.withdraw(key)
