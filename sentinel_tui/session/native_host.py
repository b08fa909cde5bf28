"""The supervisor as a native adapter sees it. `agents/native.py` says what each method does."""

import asyncio
from collections.abc import Callable
from typing import Any

from sentinel_tui.agents.native import Release
from sentinel_tui.session.host import SessionHost
from sentinel_tui.session.turn import Prompt
from sentinel_tui.session.turns import Turns


class NativeSessionHost(SessionHost):
    """Prompts come from the agent here, and not from a view."""

    def __init__(
        self,
        *,
        turns: Callable[[], Turns],
        interrupt: Callable[[], None],
        on_model: Callable[[str], None],
        **parts: Any,
    ) -> None:
        super().__init__(**parts)
        self._turns = turns
        self._interrupt = interrupt
        self._on_model = on_model

    async def submit(self, text: str, typed: str | None = None, *, during_turn: bool = False) -> Release:
        if typed is None:
            typed = text
        if during_turn:
            return await self._turns().admit_message(Prompt(text, typed))
        held: asyncio.Future[Release] = asyncio.get_running_loop().create_future()
        prompt = Prompt(text, typed, held=held)
        self._turns().send(prompt)
        try:
            return await held
        except asyncio.CancelledError:
            self._turns().withdraw(prompt)
            raise

    def interrupted(self) -> None:
        self._interrupt()

    def note_model(self, name: str) -> None:
        self._on_model(name)

    def note_planning(self, *, is_on: bool) -> None:
        self._planning.follow(is_on=is_on)
