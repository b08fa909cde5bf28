"""Runs the installed `sentinel --native` on a pseudo-terminal, in the shape of a `Session`, so that a `Driver` can
play the person. Prompts and answers go in as keys. Events come from the journal.

    async with Driver(NativeSession(rig, write=["."]), ["once"]) as driver:
        await driver.turn("go")
        driver.session.screen.wait_for("Done.")
"""

import asyncio
import sqlite3
from contextlib import closing, suppress

import msgspec
import psutil

from sentinel_tui.journal.events import Answered, Asked, Started, Stored, TurnEnded
from sentinel_tui.journal.meter import stored_meter
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.workspace.workspace import Workspace
from tests.support.command import as_arguments
from tests.support.waiting import wait_until

POLL_SECONDS = 0.03
DISMISSAL_SECONDS = 2


class NativeSession:
    """`options` are those of the command line, and `words` follow them there."""

    def __init__(self, rig, *words, **options):
        self.arguments = ["--native", *as_arguments(rig.options | options), *words]
        self.command = [None]
        """What runs Sentinel. None forks it, as for any `Terminal`."""
        self.screen = None
        self._rig = rig
        self._journal_file = Workspace.find(rig.repo, rig.environment).journal_file
        self._listeners = []
        self._events = []
        self._last_number = max((number for number, _, _ in self._rows_after(0)), default=0)
        self._turns_sent = 0
        self._key_presses = asyncio.Queue()
        self._tasks = []

    def subscribe(self, listener):
        self._listeners.append(listener)

    def launch(self):
        """Starts the command without waiting for the agent."""
        program, *arguments = *self.command, *self.arguments
        self.screen = self._rig.screen(
            arguments, program=program, cwd=self._rig.repo, environment=self._rig.environment
        )
        self._tasks = [asyncio.create_task(self._follow_journal()), asyncio.create_task(self._press_keys())]

    async def start(self):
        self.launch()
        try:
            await self.until(lambda: self._of(Started) and self.screen.ready in self.screen.text, "the agent to start")
        except BaseException:
            await self.close()
            raise

    def send(self, text):
        if self._is_idle():
            self._key_presses.put_nowait(self.screen.wait_for_rest)
        self._turns_sent += 1
        self._key_presses.put_nowait(lambda: self.screen.submit(text))

    def answer(self, card_id, value, text=""):
        card = next(event.card for event in reversed(self._of(Asked)) if event.card.id == card_id)
        if self._of(Started):
            self._key_presses.put_nowait(lambda: self.screen.wait_for_card(card))
            self._key_presses.put_nowait(lambda: self.screen.choose(card, value, text))
        else:
            self._key_presses.put_nowait(lambda: self.screen.choose_before_launch(card, value))

    def interrupt(self):
        self._key_presses.put_nowait(self._stop_turn)

    async def idle(self):
        await self.until(self._is_idle, "the turn to end")

    async def until(self, condition, what="the condition"):
        """Fails with the screen's text, or with the fault of a key that could not be pressed."""
        await asyncio.to_thread(self.screen.wait_until, lambda: self._ended_tasks() or condition(), what)
        for task in self._ended_tasks():
            task.result()

    def meter(self):
        with closing(Journal(self._journal_file)) as journal:
            return stored_meter(journal, self.id, Options())

    def family(self):
        """Every process that Sentinel has started, and those that they have."""
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.screen.pid).children(recursive=True)
        return []

    async def close(self):
        family = self.family()
        await asyncio.to_thread(self.screen.hang_up)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for task in self._tasks:
            task.cancel()
        self._read_journal()

    def _stop_turn(self):
        """At a card, Esc may only say no to it. The turn is then stopped as any other."""
        if len(self._of(Asked)) > len(self._of(Answered)):
            self.screen.wait_for_card(self._of(Asked)[-1].card)
            self.screen.dismiss()
            with suppress(AssertionError):
                wait_until(self._is_idle, DISMISSAL_SECONDS)
        if not self._is_idle():
            self.screen.interrupt()

    def _is_idle(self):
        return len(self._of(TurnEnded)) >= self._turns_sent

    def _of(self, kind):
        return [event for event in self._events if isinstance(event, kind)]

    def _ended_tasks(self):
        return [task for task in self._tasks if task.done()]

    async def _press_keys(self):
        while True:
            await asyncio.to_thread(await self._key_presses.get())

    async def _follow_journal(self):
        while True:
            self._read_journal()
            await asyncio.sleep(POLL_SECONDS)

    def _read_journal(self):
        for number, session, body in self._rows_after(self._last_number):
            self._last_number, self.id = number, session
            self._events.append(event := msgspec.json.decode(body, type=Stored))
            for listener in self._listeners:
                listener(event)

    def _rows_after(self, number):
        """None until Sentinel has made the journal."""
        query = "SELECT number, session, body FROM events WHERE number > ? ORDER BY number"
        address = f"{self._journal_file.as_uri()}?mode=ro"
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(address, uri=True)) as database:
            return database.execute(query, (number,)).fetchall()
        return []
