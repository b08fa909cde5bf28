"""Commands that go on in the background. Only the model is scripted."""

import asyncio

from sentinel_tui.journal.events import Backgrounded
from tests.support.driver import bash


async def test_a_job_ends_once_and_an_older_look_does_not_revive_it(drive, monkeypatch):
    async with drive(bash("sleep 600 >/dev/null 2>&1 &"), answers=["once"], sandbox=False) as driver:
        await driver.turn("Go")
        call = (await driver.until(Backgrounded)).call
        jobs, loop = driver.session.tool_calls.jobs, asyncio.get_running_loop()
        jobs.close()
        [job] = jobs.all

        def ends_during_the_look():
            loop.call_soon_threadsafe(lambda: driver.session.host.note_background(call, ended=True))
            return True

        monkeypatch.setattr(job.processes, "are_running", ends_during_the_look)
        await jobs._look(job)
        driver.session.host.note_background(call, ended=True)
    assert [event.ended for event in driver.of(Backgrounded)] == [False, True]
