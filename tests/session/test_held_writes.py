"""What a traced command may replace unasked, and what waits for a card. Only the model is scripted."""

import os

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Finished, Noticed, Parked, Printed
from sentinel_tui.journal.options import Options
from sentinel_tui.sandbox.open_sandbox import TRACER_DIED
from sentinel_tui.session.session import Session
from tests.support.driver import Driver, bash
from tests.support.model_server import replies
from tests.support.repo import write_files
from tests.support.tracing import turn_off_tracing
from tests.support.waiting import children_with


@pytest.fixture
def data(repo):
    write_files(repo, {".gitignore": "data/\n", "data/a.bin": "", "t.sh": "echo new > data/a.bin"})
    os.truncate(repo / "data/a.bin", 2 << 20)
    return repo / "data/a.bin"


def need_tracing(driver):
    if not driver.session.commands.sandbox.is_tracing:
        pytest.skip("Writes are not traced here")


async def test_naming_an_ignored_folder_needs_no_card_and_is_undone(drive, data):
    async with drive(bash("rm data/a.bin"), Reply("Done."), write=(".",)) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
        assert not driver.cards and not data.exists()
        timeline = driver.session.timeline
        [step] = [each for each in await timeline.checkpoints() if each.note.kind == "step"]
        await timeline.apply(await timeline.plan_undo([step.id]))
    assert data.stat().st_size == 2 << 20


@pytest.mark.parametrize(("answer", "size"), [("once", 4), ("reject", 2 << 20)])
async def test_a_write_past_the_limit_waits_for_a_card(drive, data, monkeypatch, answer, size):
    monkeypatch.setattr("sentinel_tui.sandbox.open_sandbox.MAX_SAVED_BYTES", 1 << 20)
    async with drive(bash("sh t.sh"), Reply("Done."), answers=["once", answer], write=(".",)) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    _, held = driver.cards
    assert "no room to save data/a.bin" in held.why[0]
    assert data.stat().st_size == size


@pytest.mark.parametrize(("answer", "size"), [("once", 4), ("reject", 2 << 20)])
async def test_a_history_that_this_session_has_filled_brings_the_card(drive, repo, data, monkeypatch, answer, size):
    monkeypatch.setattr("sentinel_tui.checkpoints.pruning.MAX_BYTES", 3 << 20)
    earlier = os.urandom(2 << 20)
    (repo / "data/b.bin").write_bytes(earlier)
    steps = (bash("rm data/b.bin"), bash("sh t.sh"), Reply("Done."))
    async with drive(*steps, answers=[answer], write=(".",), exec=("sh t.sh",)) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
        [held] = driver.cards
        assert "no room to save data/a.bin" in held.why[0]
        timeline = driver.session.timeline
        removal = next(each for each in await timeline.checkpoints() if each.note.kind == "step")
        await timeline.apply(await timeline.plan_undo([removal.id]))
    assert (data.stat().st_size, (repo / "data/b.bin").read_bytes()) == (size, earlier)


async def test_the_session_says_when_writes_are_not_traced(drive, monkeypatch):
    turn_off_tracing(monkeypatch)
    async with drive(Reply("Done.")) as driver:
        if driver.session.commands.why_no_sandbox:
            pytest.skip("There is no sandbox here")
    assert any("Writes cannot be traced" in notice.text for notice in driver.of(Noticed))


async def test_in_a_loop_a_write_past_the_limit_is_refused_and_parked(workspace, data, monkeypatch):
    monkeypatch.setattr("sentinel_tui.sandbox.open_sandbox.MAX_SAVED_BYTES", 1 << 20)
    options = Options(agent="builtin", write=(".",), exec=("sh t.sh",), loop=True)
    script = replies(bash("sh t.sh"), bash("touch later"), Reply("Done."))
    async with Driver(Session(workspace, options, script=script, attended=False)) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    [parked] = driver.of(Parked)
    assert "no room to save data/a.bin" in repr(parked)
    assert data.stat().st_size == 2 << 20 and (workspace.root / "later").exists()


async def test_the_tracers_death_ends_the_command_and_its_step_is_undone(drive, repo, data):
    write_files(repo, {"t.sh": "echo new > data/a.bin; echo waiting; sleep 60; touch late"})
    async with drive(bash("sh t.sh"), bash("touch next"), Reply("Done."), write=(".",), exec=("sh t.sh",)) as driver:
        need_tracing(driver)
        driver.session.send("Go on.")
        await driver.until(Printed, lambda event: "waiting" in event.text)
        [tracer] = children_with("tracer.server")
        tracer.kill()
        await driver.session.idle()
        assert [event.ok for event in driver.of(Finished)] == [False, True]
        assert TRACER_DIED in [notice.text for notice in driver.of(Noticed)]
        timeline = driver.session.timeline
        steps = [each.id for each in await timeline.checkpoints() if each.note.kind == "step"]
        await timeline.apply(await timeline.plan_undo(steps))
    assert data.stat().st_size == 2 << 20 and not (repo / "late").exists()
