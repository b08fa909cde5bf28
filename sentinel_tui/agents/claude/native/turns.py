"""Where Claude Code's turns stand, when it is the person who starts and stops them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from sentinel_tui.agents.claude.native.screen import Screen
from sentinel_tui.agents.native import NativeHost
from sentinel_tui.agents.protocol import AgentError, BudgetReached

STOP_SECONDS = 10


class ScreenTurns:
    """Unlike a `TurnMachine`, it follows turns and does not run them. Only Sentinel's own stop outlasts a turn."""

    def __init__(self, host: NativeHost, screen: Screen, kill: Callable[[], None]) -> None:
        self._host = host
        self._screen = screen
        self._kill = kill
        self._main_is_idle = asyncio.Event()
        self._main_is_idle.set()
        self._followed: asyncio.Event | None = None
        self._is_unprompted = False
        self._is_over_budget = False
        self._was_interrupted = False
        self.is_stopped = False
        """No call may run and no request may go out, until the person next asks for something."""
        self.fault: AgentError | None = None

    @property
    def is_main_working(self) -> bool:
        return not self._main_is_idle.is_set()

    @property
    def is_followed(self) -> bool:
        return self._followed is not None and not self._followed.is_set()

    async def follow(self) -> None:
        """Waits for the end of the turn whose prompt is about to go on."""
        self.resume()
        self._was_interrupted = self._is_over_budget = False
        ended = self._followed = asyncio.Event()
        try:
            await ended.wait()
        except asyncio.CancelledError:
            if not self._was_interrupted:
                self.halt()
                await self.wait_until_idle()
            raise
        finally:
            self._followed = None
        if self.fault:
            raise self.fault
        if self._is_over_budget:
            raise BudgetReached

    def resume(self) -> None:
        self.is_stopped = self.fault is not None

    def main_began(self) -> None:
        self._main_is_idle.clear()
        if self.is_stopped:
            self._screen.order("abort")
        elif not self.is_followed:
            self._set_unprompted(True)

    def main_interrupted(self) -> None:
        if not self.is_stopped:
            self._was_interrupted = True
            self._host.interrupted()

    def main_ended(self, *, has_subagents: bool) -> None:
        self._main_is_idle.set()
        if self._followed:
            self._followed.set()
        self._set_unprompted(has_subagents and not self.is_stopped)

    def prompt_dropped(self) -> None:
        """The prompt that was let go has started no turn."""
        if self._followed and not self.is_main_working:
            self._followed.set()

    def subagents_ended(self) -> None:
        if not self.is_main_working:
            self._set_unprompted(False)

    def halt(self) -> None:
        self.is_stopped = True
        self._screen.order("abort")

    def refused(self, refusal: BudgetReached | AgentError) -> None:
        """A request got no reservation."""
        if isinstance(refusal, AgentError):
            self._screen.show_notice(str(refusal))
        else:
            self._is_over_budget = True
        self.halt()

    def fail(self, fault: AgentError) -> None:
        """Supervision is lost, so Claude Code ends at once."""
        if self.fault:
            return
        self.fault, self.is_stopped = fault, True
        self._kill()
        self._main_is_idle.set()
        if self._followed and self.is_followed:
            self._followed.set()
        else:
            self._host.unprompted_turn_ended(fault)

    def close(self) -> None:
        self.is_stopped = True
        self.main_ended(has_subagents=False)

    async def wait_until_idle(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._main_is_idle.wait(), STOP_SECONDS)

    def _set_unprompted(self, is_running: bool) -> None:
        if is_running == self._is_unprompted:
            return
        self._is_unprompted = is_running
        if is_running:
            self._host.unprompted_turn_started()
        else:
            self._host.unprompted_turn_ended()
