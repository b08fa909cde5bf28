"""Turns an exchange with Claude Code that fails or hangs into a fault of its turn."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.claude import errors
from sentinel_tui.agents.turn import TurnMachine

ANSWER_SECONDS = 30.0


class Watchdog:
    """Holds the work that goes on beside the turns. `explain` words an error as its cause."""

    def __init__(self, turns: TurnMachine, explain: Callable[[Exception], str]) -> None:
        self._turns = turns
        self._explain = explain
        self.tasks: set[asyncio.Task[Any]] = set()

    async def answered(self, request: Awaitable[object]) -> None:
        try:
            await asyncio.wait_for(request, ANSWER_SECONDS)
        except TimeoutError:
            self._turns.fail(turn_errors.hung(errors.TITLE))
        except Exception as error:
            self._turns.fail(errors.exited(self._explain(error)))

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        def done(task: asyncio.Task[object]) -> None:
            self.tasks.discard(task)
            if task.cancelled():
                return
            error = task.exception()
            if isinstance(error, Exception):
                self._turns.fail(errors.exited(self._explain(error)))

        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(done)
