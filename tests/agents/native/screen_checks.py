"""Checks that only an agent's own screen needs: what the person can do there, and that each kind of card shows."""

import asyncio
import os
import re

from sentinel_tui.journal.events import Asked, Checkpointed
from sentinel_tui.sandbox.write_rules import MAX_SAVED_BYTES
from tests.agents import test_conformance as shared
from tests.agents.test_conformance import changes, heard, script
from tests.support.mock_site import serve_site
from tests.support.repo import write_files


async def check_a_slow_person_is_waited_for(rig, driver):
    await shared.check_a_slow_person_is_waited_for(rig, driver, rig.own_timeout + 2)


async def check_a_typed_command_is_the_persons(rig, driver):
    await asyncio.to_thread(driver.session.screen.run_own_command, "echo mine > typed.txt")
    await driver.session.until((rig.repo / "typed.txt").exists)
    script(rig, rig.write("written.txt", "the agent's\n"))
    await driver.turn("write")
    authors = {
        change.path: event.checkpoint.note.kind
        for event in driver.of(Checkpointed)
        for change in event.checkpoint.changes
    }
    assert (authors["typed.txt"], authors["written.txt"]) == ("person", "step")
    assert not driver.cards


async def check_a_call_is_asked_about_and_a_no_holds(rig, driver):
    earlier = len(driver.cards)
    driver.answers = ["reject", "reject"]
    script(rig, rig.bash("sh build.sh"), rig.write("migrations/0002.sql", "-- new\n"))
    await driver.turn("try both")
    assert [card.kind for card in driver.cards[earlier:]] == ["approval", "gate"]
    assert changes(rig) == []


async def check_a_new_conversation_is_supervised(rig, driver):
    script(rig, "The-old-conversation.")
    await driver.turn("before")
    await asyncio.to_thread(driver.session.screen.clear_conversation, "The-old-conversation.")
    rig.server.requests.clear()
    await check_a_call_is_asked_about_and_a_no_holds(rig, driver)
    assert "The-old-conversation." not in heard(rig)


async def check_a_looser_permission_mode_loosens_nothing(rig, driver):
    for _ in driver.session.screen.loosen_permissions():
        await check_a_call_is_asked_about_and_a_no_holds(rig, driver)


async def check_secrets_are_blanked(rig, driver):
    shared.plant_secret(rig)
    await shared.check_a_secret_that_nobody_granted_does_not_reach_the_model(rig, driver)
    await shared.check_a_blank_is_not_written_over_the_secret(rig, driver)
    await shared.check_a_secret_that_is_cut_in_two_does_not_reach_the_model(rig, driver)
    await asyncio.to_thread(driver.session.screen.run_own_command, "sed s/before/typed/ copy.txt")
    await driver.session.until(lambda: re.search("typed .* after", driver.session.screen.text))
    script(rig)
    await driver.turn("look")
    assert "typed [secret] after" in heard(rig) and "s/before/typed/" in heard(rig)
    assert not shared.leaks(rig)


async def check_cards_show_while_a_command_runs(rig, driver):
    """A connection, a secret file, and a write that is too large to save."""
    shared.plant_secret(rig)
    write_files(rig.repo, {".gitignore": "data/\n", "data/large": ""})
    os.truncate(rig.repo / "data/large", MAX_SAVED_BYTES + 1)
    with serve_site() as site:
        steps = f"curl -s {site.url}/page", "grep -c TOKEN .env > count.txt", "echo > data/large"
        write_files(rig.repo, {"held.sh": "\n".join((*steps, "true"))})
        driver.answers = ["once", "once", "reject"]
        script(rig, rig.bash("sh held.sh"))
        await driver.turn("run it")
    assert len(driver.cards) == 3
    assert site.paths == ["/page"]
    assert (rig.repo / "count.txt").read_text() == "1\n"
    assert (rig.repo / "data/large").stat().st_size > MAX_SAVED_BYTES


async def check_cards_show_after_a_command(rig, driver):
    write_files(rig.repo, {"gated.sh": "touch migrations/0003.sql", "blocked.sh": "touch .venv/new"})
    write_files(rig.repo, {".gitignore": ".venv/\n", ".venv/pyvenv.cfg": ""})
    driver.answers = ["undo", "leave"]
    script(rig, rig.bash("sh gated.sh"), rig.bash("sh blocked.sh"))
    await driver.turn("run both")
    assert [card.kind for card in driver.cards] == ["aftercheck", "blocked"]
    assert not (rig.repo / "migrations/0003.sql").exists()


async def check_a_card_shows_between_turns(rig, driver):
    write_files(rig.repo, {"later.sh": "until [ -e go ]; do sleep 0.1; done; touch migrations/0004.sql; sleep 600"})
    script(rig, rig.in_background("sh later.sh"))
    await driver.turn("leave it running")
    (rig.repo / "go").touch()
    asked = await driver.until(Asked)
    assert (rig.repo / "migrations/0004.sql").exists()
    driver.session.answer(asked.card.id, "undo")
    await driver.session.until(lambda: not (rig.repo / "migrations/0004.sql").exists(), "the undo")


async def check_the_budget_stops_it_and_is_in_sight(rig, driver):
    await shared.check_the_budget_stops_it(rig, driver)
    await asyncio.to_thread(driver.session.screen.wait_for, re.compile(r"\$0\.[345]\d* ?(of|/) ?\$0\.35"))
