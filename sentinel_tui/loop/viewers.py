"""Passes on to an attended session what the person sends from `sentinel watch`: answers to cards, and comments.

They come through the journal, which no contained command can see. There is no socket that one could reach instead.
"""

import asyncio
from contextlib import closing

from sentinel_tui.errors import SessionError
from sentinel_tui.journal import events
from sentinel_tui.loop.event_tail import POLL_SECONDS, EventTail
from sentinel_tui.session.session import Session

IDLE_POLL_SECONDS = 0.5
"""While no card waits."""


class Viewers:
    """Call `start` before the session can show a card, and `stop` before it closes."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._asked_at: dict[str, float] = {}
        """Of each card that waits."""
        self._comment_count = 0
        self._unheard: list[events.Commented] = []
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._session.subscribe(self._hear)
        self._task = asyncio.create_task(self._listen())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def _listen(self) -> None:
        session = self._session
        try:
            with closing(EventTail(session.workspace)) as event_tail:
                position = self._recall(event_tail)
                while True:
                    await asyncio.sleep(POLL_SECONDS if self._asked_at else IDLE_POLL_SECONDS)
                    sent, position = event_tail.after(session.id, position, events.Replied, events.Commented)
                    for event in sent:
                        self._pass_on(event)
        except SessionError as error:
            session.bus.show_error(error)

    def _recall(self, event_tail: EventTail) -> int:
        """Picks up the comments that the agent never got, and returns the journal's position."""
        past, position = event_tail.after(self._session.id, 0, events.Commented, events.CommentsHandled)
        comments = [event for event in past if isinstance(event, events.Commented)]
        handled = max((event.count for event in past if isinstance(event, events.CommentsHandled)), default=0)
        self._comment_count, self._unheard = len(comments), comments[handled:]
        return position

    def _pass_on(self, event: events.Event) -> None:
        match event:
            # A later card can have the same id, and the person has not seen that one.
            case events.Replied() if self._asked_at.get(event.card) == event.asked_at:
                self._session.answer(event.card, event.value, event.text)
            case events.Commented():
                self._comment_count += 1
                self._unheard.append(event)
                self._session.send(event.text, event.typed)

    def _hear(self, event: events.Event) -> None:
        match event:
            case events.Asked():
                self._asked_at[event.card.id] = event.at
            case events.Answered():
                self._asked_at.pop(event.card, None)
            case events.Prompted() if self._unheard:
                self._settle_comments(event.text)

    def _settle_comments(self, prompt: str) -> None:
        """Comments whose own turn was dropped, by an interruption or by closing, go with this prompt as notes."""
        queued = {each.text for each in self._session.queued}
        dropped = [each.text for each in self._unheard if each.text != prompt and each.text not in queued]
        self._session.notes.add(f"The user also sent these review comments:\n{text}" for text in dropped)
        self._unheard = [each for each in self._unheard if each.text in queued]
        self._session.bus.emit(events.CommentsHandled(self._comment_count - len(self._unheard)))
