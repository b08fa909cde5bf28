"""Another process holds the journal's write lock."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing
from decimal import Decimal

import pytest

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import Decided, Noticed, TurnEnded
from sentinel_tui.journal.store import Journal
from sentinel_tui.spend.usage import NO_EXTRAS, Usage
from tests.support.driver import bash
from tests.support.waiting import TIMEOUT

PRICE = (Decimal(0), Decimal(100))


@asynccontextmanager
async def locked(workspace):
    with closing(sqlite3.connect(workspace.journal_file, isolation_level=None, check_same_thread=False)) as other:
        await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
        yield


@pytest.fixture
def bus(workspace):
    with closing(Journal(workspace.journal_file)) as journal:
        yield EventBus(journal, "session")


async def test_queued_events_are_shown_and_read_at_once_and_stored_in_order(bus, workspace):
    shown = []
    bus.listeners.append(lambda event: shown.append(event.text))
    async with locked(workspace):
        bus.notice("info", "1")
        bus.notice("info", "2")
        recording = asyncio.create_task(bus.record(Noticed("info", "3")))
        await asyncio.sleep(0)
        assert shown == [event.text for event in bus.events()] == ["1", "2"]
        assert not recording.done() and not bus.journal.events("session")
    await recording
    assert shown == [event.text for event in bus.journal.events("session")] == ["1", "2", "3"]


async def test_a_reader_sees_each_event_once_while_the_writer_works(bus):
    for count in range(1, 200):
        bus.notice("info", str(count))
        assert len(bus.events()) == count
    await bus.flush()


async def test_a_failed_record_raises_and_a_failed_emit_is_reported_once(bus):
    shown = []
    bus.listeners.append(shown.append)
    bus.journal.close()
    with pytest.raises(SessionError):
        await bus.record(Noticed("info", "never shown"))
    bus.notice("info", "1")
    bus.notice("info", "2")
    await bus.flush()
    assert [event.level for event in shown] == ["info", "info", "error"]


async def test_a_lock_during_a_turn_stalls_nothing_and_no_command_runs_before_its_decision(drive, workspace, repo):
    command = bash("touch made", usage=Usage(input=1, output=100))
    async with drive(command, "Done", price=PRICE, write=(".",)) as driver:
        session = driver.session
        await session.start()
        assert await session.budget_enforcer.begin_turn()
        async with locked(workspace):
            session.budget_enforcer.used("earlier", "main", "scripted", Usage(output=500), NO_EXTRAS, estimated=False)
            session.budget_enforcer.raise_limits()
            session.send("go")
            # Only the event loop ends this lock, so a write on it would wait in vain, and fail.
            async with asyncio.timeout(TIMEOUT):
                while session.meter().seconds < 1:
                    await asyncio.sleep(0.02)
            assert not (repo / "made").exists() and not driver.of(Decided)
        await session.idle()
        assert (repo / "made").exists() and not [each for each in driver.of(Noticed) if each.level == "error"]
        assert [event.ending for event in driver.of(TurnEnded)] == ["done"]
        assert session.meter().cost >= Decimal("0.06")
        assert session.meter().dollar_limit == 20


async def test_a_reservation_that_is_cancelled_while_it_waits_for_the_lock_is_released(drive, workspace):
    async with drive(price=PRICE) as driver:
        session = driver.session
        await session.start()
        await session.idle()
        async with locked(workspace):
            reserving = asyncio.create_task(session.budget_enforcer.reserve("request", "scripted", 10, 2000))
            await asyncio.sleep(0.2)
            reserving.cancel()
            await asyncio.wait([reserving])
        await session.idle()
        with closing(Journal(workspace.journal_file)) as journal:
            assert journal.spend.reservations() == []
        assert session.meter().cost == 0
