"""Plays the person in front of a real session."""

import asyncio

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Asked


class Driver:
    """`answers` are used in order, each a value or (value, text). A card beyond them stays open.

    Use it as `async with Driver(session) as driver`, which starts and closes the session.
    """

    def __init__(self, session, answers=()):
        self.session = session
        self.answers = list(answers)
        self.events = []
        self._arrived = asyncio.Event()
        session.subscribe(self._on_event)

    async def __aenter__(self):
        await self.session.start()
        return self

    async def __aexit__(self, *_):
        await self.session.close()

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def cards(self):
        return [event.card for event in self.of(Asked)]

    async def turn(self, text):
        self.session.send(text)
        await self.session.idle()

    async def until(self, kind, matches=lambda event: True, timeout=90):
        """The first such event, past or to come."""
        async with asyncio.timeout(timeout):
            while not (found := [event for event in self.of(kind) if matches(event)]):
                self._arrived.clear()
                await self._arrived.wait()
        return found[0]

    def _on_event(self, event):
        self.events.append(event)
        self._arrived.set()
        if isinstance(event, Asked) and self.answers:
            answer = self.answers.pop(0)
            self.session.answer(event.card.id, *([answer] if isinstance(answer, str) else answer))


def bash(*commands, **reply):
    return Reply(calls=tuple(Call("bash", {"command": command}) for command in commands), **reply)


def write(path, content="text\n"):
    return Reply(calls=(Call("write", {"path": str(path), "content": content}),))
