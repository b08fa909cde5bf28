"""Brings a message that was typed during a turn to the agent at its next step.

From the moment it is typed until the agent has it, `is_message_waiting` holds, and the monitor refuses every call. An
agent with the control `steer` takes it in by itself. Any other is halted between two steps and prompted again, in the
same turn. With no turn to join, as when the agent works unprompted, the message goes as the prompt of a new one.
"""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from sentinel_tui.agents.controls import Steers
from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import Interjected
from sentinel_tui.session.turn import Prompt, Turn


class Steering:
    """Runs each `Agent.prompt` of a turn, and delivers the turn's unheard messages meanwhile."""

    def __init__(
        self,
        bus: EventBus,
        current_turn: Callable[[], Turn],
        *,
        is_call_running: Callable[[], bool],
        on_heard: Callable[[Prompt], None],
    ) -> None:
        self._bus = bus
        self._current_turn = current_turn
        self._is_call_running = is_call_running
        self._on_heard = on_heard
        self._arrived = asyncio.Event()
        self._work: asyncio.Task[None] | None = None
        self._must_halt = False
        self._has_called = False
        self._awaits_prompt = False

    @property
    def is_message_waiting(self) -> bool:
        return self._awaits_prompt or bool(self._current_turn().unheard)

    def await_prompt(self) -> None:
        """A message is on its way to the agent as a prompt."""
        self._awaits_prompt = True

    def stop_awaiting_prompt(self) -> None:
        self._awaits_prompt = False

    def add(self, message: Prompt) -> None:
        self._current_turn().unheard.append(message)
        self._arrived.set()

    def take_unheard(self) -> list[Prompt]:
        """The messages that must go with the next prompt."""
        messages = list(self._current_turn().unheard)
        if messages:
            self.await_prompt()
        self._note_heard(messages)
        return messages

    async def run(self, prompting: Coroutine[Any, Any, None], agent: Steers | None) -> None:
        """Returns when the agent has finished, or was halted for a message. `agent` is None if it cannot steer."""
        self._must_halt = self._has_called = False
        work = self._work = asyncio.create_task(prompting)
        delivery = asyncio.create_task(self._deliver(agent))
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError:
            self._halt()
            await asyncio.wait([work])
            work.result()  # A fault in stopping matters more than the interruption.
            raise
        finally:
            self._work = None
            delivery.cancel()
        await asyncio.wait([delivery])
        if not (work.cancelled() and self._must_halt):
            work.result()

    def after_decision(self) -> None:
        """The agent has been given a verdict on a call."""
        self._has_called = True
        self._halt_between_steps()

    def before_request(self) -> None:
        """The main agent is about to ask its model. A halt before its first call could lose the prompt itself."""
        if self._has_called:
            self._halt_between_steps()

    async def _deliver(self, agent: Steers | None) -> None:
        unheard = self._current_turn().unheard
        try:
            with suppress(AgentError):
                while True:
                    while not unheard:
                        self._arrived.clear()
                        await self._arrived.wait()
                    messages = list(unheard)
                    if agent is None or any(message.images for message in messages):
                        return
                    await agent.steer(Prompt.joined(messages).text)
                    self._note_heard(messages)
        finally:
            self._must_halt = bool(unheard)

    def _note_heard(self, messages: Sequence[Prompt]) -> None:
        del self._current_turn().unheard[: len(messages)]
        for message in messages:
            self._bus.emit(Interjected(message.text))
            self._on_heard(message)

    def _halt_between_steps(self) -> None:
        if self._must_halt and not self._is_call_running():
            self._halt()

    def _halt(self) -> None:
        if self._work and not self._work.cancelling():
            self._work.cancel()
