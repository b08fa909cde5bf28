"""Holds each prompt in Claude Code's screen until the session has begun its turn."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sentinel_tui.agents.claude.native.program import REFUSED_COMMANDS
from sentinel_tui.agents.claude.native.screen import Screen
from sentinel_tui.agents.claude.native.turns import ScreenTurns
from sentinel_tui.agents.claude.native.waits import Waits
from sentinel_tui.agents.claude.plugin import Handler
from sentinel_tui.agents.native import NativeHost

_FROM_BACKGROUND = "task-notification"
_FROM_TYPED_COMMAND = "<bash-"


class Prompts:
    """Answers the plugin's messages about prompts and slash commands."""

    def __init__(self, host: NativeHost, screen: Screen, turns: ScreenTurns, waits: Waits) -> None:
        self._host = host
        self._screen = screen
        self._turns = turns
        self._waits = waits
        self._notes: list[str] = []
        self._queued: list[dict[str, Any]] = []
        """Messages that were sent during the last turn. Claude Code starts a turn for those that it did not take."""
        self._unconfirmed = 0
        """Prompts that the plugin has passed, and the backstop has yet to ask about."""

    def handlers(self) -> dict[str, Handler]:
        return {
            "prompt": self._held,
            "prompt_left": self._left,
            "prompt_dropped": self._dropped,
            "notes": self._take_notes,
            "command": self._command_refusal,
        }

    def send(self, text: str, notes: Sequence[str]) -> None:
        self._notes += notes
        self._screen.order("submit", text=text)

    async def send_first(self, text: str) -> None:
        release = await self._host.submit(text)
        if release.refusal:
            self._screen.show_notice(release.refusal)
        else:
            self.send(text, release.notes)

    async def begin_turn(self, text: str) -> None:
        """Waits for the session, where the turn is for messages that waited in Claude Code's queue."""
        queued, self._queued = self._queued, []
        if any(prompt["text"] in text for prompt in queued) and not self._turns.is_followed:
            release = await self._host.submit(text, "\n".join(prompt["typed"] for prompt in queued))
            self._notes += release.notes
            if release.refusal:
                self._screen.show_notice(release.refusal)
                self._turns.halt()
        elif text.startswith(_FROM_TYPED_COMMAND):
            self._turns.resume()
        self._turns.main_began()

    def confirm(self) -> bool:
        """Whether the prompt that the backstop asks about came through the plugin."""
        if not self._unconfirmed:
            return False
        self._unconfirmed -= 1
        return True

    async def _held(self, prompt: dict[str, Any]) -> object:
        if prompt["origin"] == _FROM_BACKGROUND:
            return {}
        return await self._waits.poll(prompt["id"], partial(self._submit, prompt))

    async def _submit(self, prompt: dict[str, Any]) -> object:
        if not prompt["is_in_turn"]:
            # It can overtake the report that the last turn was stopped, which would then stop this prompt too.
            await self._turns.wait_until_idle()
        release = await self._host.submit(prompt["text"], prompt["typed"], during_turn=prompt["is_in_turn"])
        self._notes += release.notes
        if prompt["is_in_turn"] and not release.refusal:
            self._queued.append(prompt)
        return {"refusal": release.refusal}

    async def _left(self, prompt: dict[str, Any]) -> None:
        if self._waits.withdraw(prompt["id"]) and not prompt["has_entered"]:
            self._turns.prompt_dropped()

    async def _dropped(self, _: None) -> None:
        self._turns.prompt_dropped()

    async def _take_notes(self, _: None) -> list[str]:
        self._unconfirmed += 1
        notes, self._notes = self._notes, []
        return notes

    async def _command_refusal(self, name: str) -> str:
        if name in REFUSED_COMMANDS:
            return f"Sentinel does not allow /{name}: {REFUSED_COMMANDS[name]}."
        # A command such as /compact makes requests, with no prompt before them.
        if not self._turns.is_main_working:
            self._turns.resume()
        return ""
