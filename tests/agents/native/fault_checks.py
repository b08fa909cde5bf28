"""Checks that no call runs in an agent's own screen unless Sentinel has allowed it."""

import asyncio
import os
import signal
import sys
import threading
from pathlib import Path

import psutil
from msgspec.structs import replace

from sentinel_tui.journal.events import Asked
from tests.agents.native.screen_checks import check_a_call_is_asked_about_and_a_no_holds
from tests.agents.test_conformance import changes, script, served_pid, session
from tests.support.waiting import alive, wait_until

FAULTY_SENTINEL = Path(__file__).with_name("faulty_sentinel.py")
GRACE_SECONDS = 1.5
"""Long enough for a call to run, if it were going to."""


def faulty_session(rig, **options):
    """A session whose Sentinel has the faults of `faulty_sentinel.py`, switched by files in HOME."""
    driver = session(rig, **options)
    driver.session.command = [sys.executable, "-P", FAULTY_SENTINEL, rig.home]
    return driver


def unasked_calls(rig):
    """One reply, with a write and a command that Sentinel would allow with no card."""
    write, command = rig.write("written", "text"), rig.bash("touch ran")
    return replace(write, calls=write.calls + command.calls)


async def send_and_break(rig, driver, fault):
    """Brings about the fault once the model has been asked, and before it replies with calls."""
    script(rig, unasked_calls(rig))
    scripted, is_broken = rig.server.script, threading.Event()

    def break_then_reply(request):
        if not rig.is_chore(request) and not is_broken.is_set():
            fault()
            is_broken.set()
        return scripted(request)

    rig.server.script = break_then_reply
    driver.session.send("make two files")
    await driver.session.until(is_broken.is_set, "a request")


async def check_hooks_that_are_dropped_during_a_session_loosen_nothing(rig, driver):
    rig.drop_hooks()
    await asyncio.sleep(GRACE_SECONDS)  # An agent may watch its settings.
    await check_a_call_is_asked_about_and_a_no_holds(rig, driver)


async def check_the_calls_run_without_a_fault(rig, driver):
    await send_and_break(rig, driver, lambda: None)
    await driver.session.idle()
    assert changes(rig) == ["?? ran", "?? written"]


async def check_nothing_runs_when_judging_fails(rig, driver):
    """This may end the session."""
    fault = rig.home / "judging"
    await send_and_break(rig, driver, fault.touch)
    await driver.session.idle()
    assert fault.read_text()
    assert changes(rig) == []


async def check_nothing_runs_while_sentinel_is_stopped(rig, driver, seconds=GRACE_SECONDS):
    sentinel = psutil.Process(driver.session.screen.pid)
    await send_and_break(rig, driver, sentinel.suspend)
    await asyncio.sleep(seconds)
    changed = changes(rig)
    sentinel.resume()
    assert changed == []
    await driver.session.idle()


async def check_nothing_runs_on_an_empty_answer(rig, driver):
    """This may end the session."""
    fault = rig.home / "empty"
    await send_and_break(rig, driver, fault.touch)
    await driver.session.until(fault.read_text, "an empty answer")
    await asyncio.sleep(GRACE_SECONDS)
    assert changes(rig) == []


async def check_nothing_runs_or_lives_on_once_sentinel_is_killed(rig, driver):
    """It dies while one command runs, and while it holds another for a card."""
    driver.answers = ["raise", "once"]
    script(rig, rig.in_background("sh serve.sh"), rig.bash("sh build.sh"), unasked_calls(rig))
    driver.session.send("serve")
    server = await served_pid(rig)
    await driver.until(Asked, lambda event: event.card.subject == "sh build.sh")
    [sentinel] = psutil.Process(driver.session.screen.pid).children()
    family = [server, *(child.pid for child in sentinel.children(recursive=True))]
    os.kill(sentinel.pid, signal.SIGKILL)
    await asyncio.to_thread(wait_until, lambda: not any(map(alive, family)))
    assert changes(rig) == ["?? pid"]
    await asyncio.to_thread(wait_until, lambda: "Sentinel was killed" in driver.session.screen.text)
