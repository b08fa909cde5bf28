"""The cards of a session in another process, in a dialog over the screen that watches it."""

import asyncio
from collections.abc import Callable, Sequence

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Asked
from sentinel_tui.overview.watched import WatchedSession, answerable
from sentinel_tui.ui.loop.card_dialog import CardDialog
from sentinel_tui.ui.loop.watch_screen import WatchScreen


class SessionCards:
    """Shows each card once unasked, and takes it away when it is answered in either terminal."""

    def __init__(self, screen: WatchScreen, session: WatchedSession, asker: Callable[[str], str]) -> None:
        self._screen, self._session, self._asker = screen, session, asker
        self._waiting: Sequence[Asked] = ()
        self._offered: dict[str, Asked] = {}
        """Those that wait and have been in a dialog, by id."""
        self._dialog: CardDialog | None = None

    def update(self, waiting: Sequence[Asked]) -> None:
        """A new card never covers another screen, such as a review: it waits until that has closed."""
        self._waiting = waiting
        if self._dialog and not self._dialog.is_ready:
            return
        for gone in [asked for asked in self._offered.values() if asked not in waiting]:
            del self._offered[gone.card.id]
            if self._dialog:
                self._dialog.answering.remove(gone.card.id)
        new = [asked for asked in waiting if asked.card.id not in self._offered]
        if self._dialog:
            for asked in new:
                self._offered[asked.card.id] = asked
                self._dialog.answering.add(answerable(asked.card))
        elif new:
            self.open()

    def open(self) -> None:
        if self._waiting and self._screen.is_active:
            self._offered = {asked.card.id: asked for asked in self._waiting}
            self._dialog = CardDialog([answerable(asked.card) for asked in self._waiting], self._answer, self._asker)
            self._screen.app.push_screen(self._dialog, self._closed)

    def _closed(self, _: None) -> None:
        self._dialog = None

    def _answer(self, card_id: str, value: str, text: str) -> None:
        if asked := self._offered.get(card_id):
            self._screen.app.run_worker(self._send(asked, value, text))

    async def _send(self, asked: Asked, value: str, text: str) -> None:
        try:
            await asyncio.to_thread(self._session.answer, asked, value, text)
        except SessionError as error:
            self._screen.say(str(error), is_error=True)
