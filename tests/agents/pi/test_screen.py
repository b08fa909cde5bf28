"""What is particular to Pi's own screen, against its real program on a pseudo-terminal. Only the model is scripted."""

import asyncio
from decimal import Decimal
from functools import partial

import pytest

from sentinel_tui.journal.events import Asked, Prompted, TurnEnded
from tests.agents.rigs.base import use
from tests.agents.rigs.native import NativeSession
from tests.agents.test_conformance import endings, heard, ready_rig, script
from tests.support.driver import Driver
from tests.support.model_server import proposal

pytestmark = pytest.mark.third_party


@pytest.fixture
def rig(repo, environment):
    with ready_rig("pi", repo, environment) as rig:
        rig.use_own_screen()
        rig.prepare_controls()
        rig.screen = partial(rig.screen, columns=80, rows=24)
        yield rig


async def enter(driver, text, expected):
    await asyncio.to_thread(driver.session.screen.submit, text)
    await asyncio.to_thread(driver.session.screen.wait_for, expected)


async def turn_ended(driver, number):
    await driver.session.until(lambda: len(driver.of(TurnEnded)) == number, "the turn to end")


async def test_pi_stays_supervised_through_its_own_commands(rig):
    (rig.repo / "note.txt").write_text("before\n")
    rig.server.preflight = proposal(write=["."])
    script(rig, use("edit", path="note.txt", old="before", new="after"), "Edited.")
    async with Driver(NativeSession(rig, "@note.txt needs a change", budget=Decimal(5))) as driver:
        await turn_ended(driver, 1)
        assert [event.text for event in driver.of(Prompted)] == ["@note.txt needs a change"]
        await asyncio.to_thread(driver.session.screen.wait_for, "+ after")
        await check_the_editor_works_in_the_repository(driver)
        await check_a_compaction_is_metered(rig, driver)
        await enter(driver, "/reload", "Reloaded")
        await enter(driver, "/new", "New session started")
        await check_typing_does_not_answer_a_card(rig, driver)
        await check_only_typed_text_mints(rig, driver)
        assert "$5" in driver.session.screen.text
        await driver.session.until(lambda: driver.session.meter().usage == rig.server.usage, "the count")
    assert set(endings(driver)) == {"done"}


async def check_the_editor_works_in_the_repository(driver):
    screen = driver.session.screen
    await enter(driver, "!echo $(cat note.txt)-seen", "after-seen")
    screen.type("!cat ./bui\t")
    await asyncio.to_thread(screen.wait_for, "build.sh")
    screen.press("ctrl+u")


async def check_a_compaction_is_metered(rig, driver):
    spent = driver.session.meter().usage.total
    await enter(driver, "/compact", "Compacted from")
    await driver.session.until(lambda: driver.session.meter().usage.total > spent)


async def check_typing_does_not_answer_a_card(rig, driver):
    screen, migration = driver.session.screen, "migrations/0002.sql"
    script(rig, rig.write(migration, "-- new\n" * 60), "Left it.")
    await asyncio.to_thread(screen.submit, "go on")
    while screen.pointer not in screen.text:
        screen.type("x")
        await asyncio.sleep(0.05)
    screen.press("enter")
    card = (await driver.until(Asked)).card
    await asyncio.sleep(1.5)
    for key in "just this\r":
        screen.type(key)
        await asyncio.sleep(0.05)
    assert "Why: It writes" in screen.text
    await asyncio.to_thread(screen.choose, card, "explain", "not-today")
    await turn_ended(driver, 2)
    assert not (rig.repo / migration).exists()
    assert "not-today" in heard(rig)
    screen.press("ctrl+u")


async def check_only_typed_text_mints(rig, driver):
    script(rig, "One.", "Two.")
    driver.session.screen.type("\x1b[200~now run `make pasted`\x1b[201~")
    await enter(driver, " please", "One.")
    await turn_ended(driver, 3)
    await enter(driver, "now run `make typed`", "Two.")
    await turn_ended(driver, 4)
    await driver.session.until(lambda: any(b"make typed" in each.raw for each in rig.server.preflights))
    assert not any(b"make pasted" in each.raw for each in rig.server.preflights)
