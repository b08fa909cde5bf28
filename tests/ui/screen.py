"""Runs the real app on a real session, with only the model scripted."""

import asyncio
import time
from contextlib import asynccontextmanager
from decimal import Decimal

from textual.events import Key
from textual.keys import _character_to_key, key_to_character

from sentinel_tui.agents.script import Call, Reply, is_preflight, proposal
from sentinel_tui.journal.options import Options
from sentinel_tui.ui.app import SentinelApp
from tests.support.waiting import TIMEOUT

PRICED = Options(agent="builtin", price=(Decimal(3), Decimal(15)))


def bash(command):
    return Reply(calls=(Call("bash", {"command": command}),))


def write(path, content):
    return Reply(calls=(Call("write", {"path": path, "content": content}),))


class Replies:
    """A script that gives these replies in order, and keeps what it was sent. Its preflight grants `scope`."""

    def __init__(self, *replies, scope=(".",)):
        self.replies, self.heard = list(replies), []
        self.scope, self.preflights = scope, []

    def __call__(self, request):
        if is_preflight(request):
            self.preflights.append(request.messages[-1].text.partition("<request>\n")[2].removesuffix("\n</request>"))
            return proposal(self.scope)
        self.heard.append(request.messages[-1].text)
        return self.replies.pop(0) if self.replies else Reply("Done.")


def is_waiting_for_a_message(node):
    queue = node._message_queue
    return queue.empty() and bool(queue.ready_event._waiters)


class Screen:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def view(self):
        return self.app.tabs.front.view if self.app.tabs.all else None

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    async def handled(self):
        """Waits until every message is handled and drawn. Textual's pilot judges by CPU use, so load fools it."""
        deadline, app = time.monotonic() + TIMEOUT, self.app
        for _ in ("before the layout", "after it"):
            while not all(is_waiting_for_a_message(node) for node in (app, *app._registry) if node.is_running):
                assert time.monotonic() < deadline, "A message is still being handled."
                await asyncio.sleep(0.001)
            if app.screen_stack:
                app.screen._on_timer_update()

    async def press(self, *keys):
        for key in keys:
            if len(key) == 1:
                self.app.post_message(Key(_character_to_key(key), key))
            else:
                self.app.post_message(Key(key, key_to_character(key)))
            await self.handled()

    async def until(self, condition):
        """The screen shows every event so far when `condition` is tested, and when this returns."""
        deadline = time.monotonic() + TIMEOUT
        await self.handled()
        while not condition():
            assert time.monotonic() < deadline, f"Waited in vain. The screen:\n{self.text}"
            await asyncio.sleep(0.02)
            await self.handled()

    async def see(self, text):
        """The text may be wrapped, since where a line breaks depends on the length of the temp folder's path."""
        await self.until(lambda: text in self.text or text in " ".join(self.text.split()))

    async def send(self, text):
        self.view.composer.type(text)
        await self.press("enter")

    async def armed(self):
        await self.see("ready: press a key")

    async def answer(self, key):
        """A card whose answer is still in its grace period is not the next card."""
        await self.until(lambda: self.view.answering.stance == "armed" and not self.view.answering._early_is_pending)
        await self.press(key)

    async def still(self):
        """Waits for all work in the background, but for that which follows another process."""
        await self.until(lambda: all(each.is_finished or each.group == "follow" for each in self.app.workers))
        await self.saved()

    async def saved(self):
        """The meter follows a request only once its cost is in the journal."""
        for tab in self.app.tabs.sessions:
            await tab.session.bus.flush()
        await self.handled()

    async def settled(self):
        await self.until(lambda: self.view.session.activity in ("idle", "stopped"))
        await self.saved()


@asynccontextmanager
async def running(workspace, script=None, options=PRICED, size=(80, 24), notify=False, **more):
    app = SentinelApp(workspace, options, script=script, **more)
    async with app.run_test(size=size, notifications=notify) as pilot:
        try:
            screen = Screen(pilot)
            await screen.until(lambda: app.is_open or app.fault)
            if app.fault:
                raise app.fault
            yield screen
        finally:
            await app.tabs.close_all()
