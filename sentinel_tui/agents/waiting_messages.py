"""Messages that the person typed during a turn, kept until the agent's plugin fetches them at its next step."""

import asyncio

from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.agents.turn import TurnMachine

TOO_LATE = "The turn ended before the agent took the message."


class WaitingMessages:
    """Keeps the promise of `Steers.steer`. The agent never sees a message that it is too late for."""

    def __init__(self, turns: TurnMachine) -> None:
        self._turns = turns
        self._waiting: dict[asyncio.Future[bool], str] = {}
        self._handed_over: list[asyncio.Future[bool]] = []

    async def deliver(self, text: str) -> None:
        if not self._turns.is_running:
            raise AgentError(TOO_LATE)
        is_taken = asyncio.get_running_loop().create_future()
        self._waiting[is_taken] = text
        if not await is_taken:
            raise AgentError(TOO_LATE)

    def take(self) -> str:
        """All that waits, or '', for an agent that is between two replies."""
        text = self.hand_over()
        self.confirm()
        return text

    def hand_over(self) -> str:
        """As `take`, while calls of the last reply may still come. `confirm` must follow once none can."""
        if not self._turns.is_running:
            return ""
        waiting, self._waiting = self._waiting, {}
        self._handed_over += waiting
        return "\n\n".join(text for is_taken, text in waiting.items() if not is_taken.cancelled())

    def confirm(self) -> None:
        _answer(self._handed_over, is_taken=True)
        self._handed_over = []

    def turn_ended(self) -> None:
        self.confirm()
        _answer(list(self._waiting), is_taken=False)
        self._waiting = {}


def _answer(futures: list[asyncio.Future[bool]], *, is_taken: bool) -> None:
    for future in futures:
        if not future.done():
            future.set_result(is_taken)
