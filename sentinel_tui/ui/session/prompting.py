"""What a session's composer does beyond typing: history, completion, slash commands and the editor."""

import os
from typing import TYPE_CHECKING, cast

from textual import events
from textual.app import SuspendNotSupported

from sentinel_tui.errors import SessionError
from sentinel_tui.session.session import MAX_PROMPT
from sentinel_tui.ui.composer import commands
from sentinel_tui.ui.composer.field import Draft
from sentinel_tui.ui.composer.history import PromptHistory
from sentinel_tui.ui.composer.suggestions import Suggestions

if TYPE_CHECKING:
    from sentinel_tui.ui.session.screen import SessionScreen
    from sentinel_tui.ui.session.view import SessionView

STEPS = {"up": -1, "down": 1}


class Prompting:
    def __init__(self, view: "SessionView") -> None:
        self._view, self._composer, self._workspace = view, view.composer, view.session.workspace
        self.menu = Suggestions(view.composer, self._workspace)
        self.history = PromptHistory(self._workspace.prompts_file, view.session.parts.journal.redacted)
        self._questioned = ""
        self._recalled: str | None = None
        view.composer.assist = self._key

    def follow(self) -> None:
        """A card needs the menu's room and its Tab. Over a recalled message, the menu would take the arrows."""
        if self._view.answering.card or self._composer.text == self._recalled:
            self.menu.close()
        else:
            self._recalled = None
            self.menu.follow()

    def _key(self, event: events.Key) -> bool:
        composer, key = self._composer, event.key
        if self._view.answering.writing_for:
            return False
        if event.character == "?" and not composer.text:
            cast("SessionScreen", self._view.screen).action_help()
            self._view.answering.offer()
            return True
        if key not in (*STEPS, "tab", "enter", "escape"):
            return False
        self.follow()
        if self.menu.display:
            return self._key_on_menu(key)
        if key == "up":
            at_edge = composer.navigator.is_first_wrapped_line
        else:
            at_edge = composer.navigator.is_last_wrapped_line
        if key in STEPS and (composer.text == self._recalled or at_edge(composer.cursor_location)):
            if draft := self.history.step(-STEPS[key], composer.draft):
                composer.clear()
                composer.add(draft)
                self._recalled = composer.text
            return draft is not None
        return False

    def _key_on_menu(self, key: str) -> bool:
        if key in STEPS:
            self.menu.move(STEPS[key])
        elif key == "escape":
            self._recalled = self._composer.text
            self.menu.close()
        else:
            sends = key == "enter" and (self.menu.chosen[0] == "/" or self.menu.chosen == self._composer.typed_word)
            self.menu.accept()
            return not sends
        return True

    async def handles(self, draft: Draft) -> bool:
        """Runs a command, or hands a wrong one back once. False means that `draft` is for the agent."""
        text, questioned, self._questioned = draft.text.strip(), self._questioned, ""
        if (parts := commands.split(text)) and text != questioned:
            name, rest = parts
            command = commands.named(name)
            if command and (command.argument or not rest):
                await self._view.screen.run_action(f"{command.action}({rest!r})" if rest else command.action)
            else:
                if command:
                    problem = f"{name} takes nothing after it"
                else:
                    problem = f"Sentinel has no command {name}"
                self._view.tell("warning", f"{problem}. Press Enter again to send this to the agent.")
                self._questioned = text
                self._composer.add(draft)
            return True
        try:
            if len(text) <= MAX_PROMPT:
                self.history.add(draft)
        except OSError as error:
            self._view.tell("warning", f"Cannot save this message for later sessions: {error}")
        return False

    def edit(self) -> None:
        from sentinel_tui.ui.composer.editor import edited

        draft, problem = self._composer.draft, ""
        try:
            with self._view.app.suspend():
                try:  # An error that left this block would leave the app suspended.
                    draft = edited(draft, os.environ, self._workspace.state)
                except SessionError as error:
                    problem = str(error)
        except SuspendNotSupported:
            problem = "This terminal cannot be handed to an editor."
        if problem:
            self._view.tell("warning", problem)
        self._composer.clear()
        self._composer.add(draft)
