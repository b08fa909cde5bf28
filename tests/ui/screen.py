"""Runs the real app on a real session, with only the model scripted."""

import asyncio
import time
from contextlib import asynccontextmanager
from decimal import Decimal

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


class Screen:
    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    @property
    def view(self):
        return self.app.tabs.front.view if self.app.tabs.all else None

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert time.monotonic() < deadline, f"Waited in vain. The screen:\n{self.text}"
            await asyncio.sleep(0.02)

    async def see(self, text):
        await self.until(lambda: text in self.text)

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
        """Textual's own pause judges by CPU use, and so ends early on a loaded machine."""
        before = None
        while before != (before := self.text):
            await self.pilot.pause(0.05)

    async def settled(self):
        await self.until(lambda: self.view.session.activity in ("idle", "stopped"))
        await self.pilot.pause()


@asynccontextmanager
async def running(workspace, script=None, options=PRICED, size=(80, 24), notify=False, **more):
    app = SentinelApp(workspace, options, script=script, **more)
    async with app.run_test(size=size, notifications=notify) as pilot:
        try:
            screen = Screen(pilot)
            await screen.until(lambda: app.is_open or app.fault)
            if app.fault:
                raise app.fault
            await pilot.pause()
            yield screen
        finally:
            await app.tabs.close_all()
