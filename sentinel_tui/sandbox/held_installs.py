"""Asks the session about each process that is about to write a dependency folder, while the tracer holds it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from sentinel_tui.sandbox.lineage import Lineage, Origin

if TYPE_CHECKING:
    from sentinel_tui.sandbox.tracer.client import Tracer

InstallCallback = Callable[[Origin], Awaitable[bool]]


class HeldInstalls:
    """An error on the way, or a withdrawn question, refuses the write."""

    def __init__(self, tracer: "Tracer", lineage: Lineage) -> None:
        self._tracer = tracer
        self._lineage = lineage

    def serve(self, decide: InstallCallback | None) -> None:
        """Call it on the event loop."""
        loop = asyncio.get_running_loop()

        def on_install(mark: str, thread: int) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                asyncio.run_coroutine_threadsafe(self._settle(decide, mark, thread), loop)

        self._tracer.on_install = on_install

    async def _settle(self, decide: InstallCallback | None, mark: str, thread: int) -> None:
        is_allowed = False
        try:
            origin = await asyncio.to_thread(self._lineage.origin_of, thread)
            if origin and decide:
                is_allowed = await decide(origin)
        finally:
            await asyncio.shield(asyncio.to_thread(self._tracer.settle_install, mark, thread, is_allowed))
