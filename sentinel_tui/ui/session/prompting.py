"""What a session's composer does beyond typing: history, completion, slash commands and the editor."""

import asyncio
import os
from collections.abc import Callable

from textual import events

from sentinel_tui.errors import SessionError
from sentinel_tui.session.session import MAX_PROMPT, Session
from sentinel_tui.ui.cards.answering import CardKeys
from sentinel_tui.ui.composer import commands
from sentinel_tui.ui.composer.field import Composer, MessageDraft
from sentinel_tui.ui.composer.history import PromptHistory
from sentinel_tui.ui.composer.suggestions import Suggestions

STEPS = {"up": -1, "down": 1}


class PromptHelper:
    """Handles the composer's keys for history and completion, and runs slash commands and `!` commands."""

    def __init__(
        self,
        session: Session,
        composer: Composer,
        answering: CardKeys,
        *,
        warn: Callable[[str], None],
        show_help: Callable[[], None],
    ) -> None:
        self._session = session
        self._composer = composer
        self._answering = answering
        self._warn = warn
        self._show_help = show_help
        self._workspace = session.workspace
        self.menu = Suggestions(composer, self._workspace)
        self.history = PromptHistory(self._workspace.prompts_file, session.journal.redacted)
        self._questioned = ""
        self._recalled: str | None = None
        composer.assist = self._key

    async def list_agent_commands(self) -> None:
        """Where a name is also Sentinel's, Sentinel's command has it."""
        offers = await self._session.controls.commands()
        self.menu.agent_commands = {
            f"/{offer.name}": " ".join(offer.description.split())
            for offer in sorted(offers, key=lambda offer: offer.name)
            if not commands.named(f"/{offer.name}")
        }

    def is_agent_command(self, draft: MessageDraft) -> bool:
        first_word = next(iter(draft.text.split(maxsplit=1)), "")
        return first_word in self.menu.agent_commands

    def follow(self) -> None:
        """Updates the menu. It stays closed beside a card, which needs Tab, and over a recalled message."""
        if self._answering.card or self._composer.text == self._recalled:
            self.menu.close()
        else:
            self._recalled = None
            self.menu.follow()

    def _key(self, event: events.Key) -> bool:
        composer, key = self._composer, event.key
        if self._answering.writing_for:
            return False
        if event.character == "?" and not composer.text:
            self._show_help()
            self._answering.offer()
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
            draft = self.history.step(-STEPS[key], composer.draft)
            if draft:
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

    async def handles(self, draft: MessageDraft) -> bool:
        """Runs a command, or hands a wrong one back once. False means that `draft` is for the agent."""
        text = draft.text.strip()
        questioned, self._questioned = self._questioned, ""
        name_and_rest = commands.split(text)
        if name_and_rest and text != questioned and not self.is_agent_command(draft):
            await self._run_command(draft, *name_and_rest)
            return True
        if len(text) <= MAX_PROMPT and (saving := self.history.add(draft)):
            asyncio.wrap_future(saving).add_done_callback(self._warn_if_unsaved)
        if draft.is_shell_command:
            self._session.run_own_command(text[1:].strip())
        return draft.is_shell_command

    def _warn_if_unsaved(self, saving: asyncio.Future[None]) -> None:
        if saving.exception():
            self._warn(f"Cannot save this message for later sessions: {saving.exception()}")

    async def _run_command(self, draft: MessageDraft, name: str, rest: str) -> None:
        command = commands.named(commands.OTHER_NAMES.get(name.lower(), name))
        if command is None:
            self._hand_back(draft, f"There is no command {name}")
        elif not rest:
            await self._composer.screen.run_action(command.action)
        elif command.argument:
            await self._composer.screen.run_action(f"{command.action}({rest!r})")
        else:
            self._hand_back(draft, f"{name} takes nothing after it")

    def _hand_back(self, draft: MessageDraft, problem: str) -> None:
        self._warn(f"{problem}. Press Enter again to send this to the agent.")
        self._questioned = draft.text.strip()
        self._composer.add(draft)

    def edit(self) -> None:
        """Opens the message in the person's editor, with the app suspended."""
        from sentinel_tui.ui.composer.editor import edited
        from sentinel_tui.ui.file_editor import suspended

        try:
            with suspended(self._composer.app):
                draft = edited(self._composer.draft, os.environ, self._workspace.state)
        except SessionError as error:
            self._warn(str(error))
        else:
            self._composer.clear()
            self._composer.add(draft)
