"""The person's messages that Claude Code has yet to answer: a turn's prompt, and those typed during the turn.

Claude Code takes a queued message in before its next request. One that came during the last reply gets a result of its
own instead, so the turn lasts until that result.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping
from typing import Any
from uuid import uuid4

from sentinel_tui.agents.protocol import AgentError


class PromptQueue:
    """Follows each message by its id, until a result has answered it."""

    def __init__(self, is_stopped: Callable[[], bool], on_prompt_taken: Callable[[], None]) -> None:
        self._is_stopped = is_stopped
        self._on_prompt_taken = on_prompt_taken
        self._awaited_id = ""
        self._queued_prompt: asyncio.Future[bool] | None = None
        """Set until the prompt reaches the model, which takes a while during a turn that nobody prompted."""
        self._ending: asyncio.Future[AgentError | None] | None = None
        self._is_taken: dict[str, asyncio.Future[bool]] = {}
        """For each message typed during the turn, oldest first."""

    @property
    def is_answering(self) -> bool:
        """A prompt's turn is under way."""
        return self._ending is not None and not self._ending.done()

    @property
    def has_steering(self) -> bool:
        return bool(self._is_taken)

    @property
    def untaken(self) -> list[asyncio.Future[bool]]:
        """One for each message that has yet to reach the model."""
        return [future for future in (self._queued_prompt, *self._is_taken.values()) if future and not future.done()]

    def add_prompt(self) -> str:
        self._awaited_id, self._ending = str(uuid4()), asyncio.get_running_loop().create_future()
        self._queued_prompt = asyncio.get_running_loop().create_future()
        return self._awaited_id

    def add_steering(self) -> tuple[str, asyncio.Future[bool]]:
        """The message's id, and whether Claude Code takes it in."""
        message_id = str(uuid4())
        self._is_taken[message_id] = asyncio.get_running_loop().create_future()
        return message_id, self._is_taken[message_id]

    async def turn_ended(self) -> AgentError | None:
        """Waits for the prompt's turn, and returns its problem."""
        return await asyncio.shield(self._ending) if self._ending else None

    def read_state(self, message_id: str, state: str) -> None:
        if state != "queued" and message_id == self._awaited_id:
            self._settle_prompt(is_taken=True)
        if state == "started" and not self._is_stopped():
            self._settle([message_id], is_taken=True)
        elif state != "queued":
            # No result follows a message that is dropped from the queue.
            may_be_dropped = message_id in self._is_taken or self._is_stopped()
            self._forget([message_id])
            if state in ("cancelled", "discarded") and may_be_dropped and message_id == self._awaited_id:
                self._go_on(None)

    def read_result(self, result: Mapping[str, Any], problem: AgentError | None) -> bool:
        """Returns whether the result belongs to the prompt's turn."""
        answered = result.get("user_message_uuids") or ()
        self._forget(answered)
        is_prompted = self.is_answering and (self._awaited_id in answered or not (answered or result.get("origin")))
        if is_prompted:
            self._go_on(problem)
        return is_prompted

    def drop_steering(self) -> None:
        self._forget(list(self._is_taken))

    def end_turn(self, problem: AgentError | None = None) -> None:
        if self._ending and self.is_answering:
            self._settle_prompt(is_taken=False)
            self._ending.set_result(problem)

    def _go_on(self, problem: AgentError | None) -> None:
        if self._is_taken and not self._is_stopped():
            self._awaited_id = next(iter(self._is_taken))
        else:
            self.end_turn(problem)

    def _settle_prompt(self, *, is_taken: bool) -> None:
        prompt, self._queued_prompt = self._queued_prompt, None
        if prompt:
            prompt.set_result(is_taken)
            if is_taken:
                self._on_prompt_taken()

    def _settle(self, message_ids: Collection[str], *, is_taken: bool) -> None:
        for message_id in message_ids:
            future = self._is_taken.get(message_id)
            if future and not future.done():
                future.set_result(is_taken)

    def _forget(self, message_ids: Collection[str]) -> None:
        self._settle(message_ids, is_taken=False)
        for message_id in message_ids:
            self._is_taken.pop(message_id, None)
