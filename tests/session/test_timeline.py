import asyncio
import os
import sys
import threading
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from sentinel_tui.checkpoints import debounce
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.checkpoints.scanner import Scanner
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.workspace.workspace import Workspace


class Bench:
    def __init__(self, folder):
        self.root = folder / "tree"
        self.root.mkdir()
        self.file = self.root / "a"
        self.file.write_text("0")
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "SENTINEL_HOME": str(folder / "state")}
        workspace = Workspace.find(self.root, self.environment)
        self.bus = EventBus(Journal(workspace.journal_file), "session")
        self.bus.journal.begin("session", self.root, Options())
        self.events = asyncio.Queue()
        self.bus.listeners.append(self.events.put_nowait)
        self.timeline = Timeline(workspace, self.bus, turn_number=lambda: 1)

    async def next(self, kind):
        while (checkpoint := (await self.events.get()).checkpoint).note.kind != kind:
            pass
        return checkpoint


@pytest.fixture
async def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(debounce, "PAUSE_SECONDS", 0.02)
    made = Bench(tmp_path)
    yield made
    await made.timeline.close()
    await made.bus.flush()
    made.bus.journal.close()


@pytest.mark.parametrize("has_inotify", [True, False])
async def test_an_edit_while_idle_becomes_a_checkpoint(bench, monkeypatch, has_inotify):
    if not has_inotify:
        monkeypatch.setattr(History, "watch", lambda self: None)
    await bench.timeline.open()
    waiting = asyncio.create_task(bench.next("person"))
    while not waiting.done():  # watchfiles does not say when it is ready
        bench.file.write_text("mine")
        await asyncio.wait([waiting], timeout=0.3)
    assert [change.path for change in waiting.result().changes] == ["a"]


async def test_a_long_first_checkpoint_holds_up_steps_and_nothing_else(bench, monkeypatch):
    for number in range(1000):
        (bench.root / str(number)).touch()
    may_finish, snapshot, heard = threading.Event(), Scanner.snapshot, []
    monkeypatch.setattr(Scanner, "snapshot", lambda *arguments: (snapshot(*arguments), may_finish.wait(60))[0])
    bench.timeline.progress.append(heard.append)
    await bench.timeline.open()
    step = asyncio.create_task(bench.timeline.before_step("call"))
    await asyncio.wait([step], timeout=0.05)
    assert not step.done()
    may_finish.set()
    await step
    assert heard == [1000, None]


async def test_the_shell_waits_for_a_running_step_and_the_session_hears_of_its_undo(bench):
    await bench.timeline.open()
    await bench.timeline.before_step("call")
    bench.file.write_text("1")
    command = [Path(sys.executable).with_name("sentinel"), "checkpoint", "undo", "--turn", "1"]
    shell = await asyncio.create_subprocess_exec(
        *command, cwd=bench.root, env=bench.environment, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE
    )
    assert b"Waiting" in await shell.stderr.readline()
    [step] = await bench.timeline.after_step("call")
    assert await shell.wait() == 0
    assert bench.file.read_text() == "0"
    assert (await bench.next("undo")).note.undoes == (step.id,)


async def test_a_preview_asked_for_after_closing_is_a_plain_error(drive):
    async with drive() as driver:
        await driver.turn("go")
    with pytest.raises(HistoryError, match="has closed"):
        await driver.session.timeline.plan_redo()
