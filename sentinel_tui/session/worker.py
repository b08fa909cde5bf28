"""The thread on which a session reads and judges calls."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class Worker:
    """Judging a search can walk the whole tree, which on the event loop would stall every tab.

    There is one thread, so jobs run in order and the monitor's caches need no locks.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="monitor")

    async def run(self, job: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Cancelling stops the wait. A job that has begun runs to its end."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, job, *arguments)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
