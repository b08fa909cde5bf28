"""A listing that the seal cuts short is reported to the agent."""

from pathlib import Path

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Finished
from sentinel_tui.session.tool_call import ToolCalls
from tests.support.driver import bash


async def test_the_agent_hears_that_a_listing_was_sealed(drive, environment, monkeypatch):
    notes, finish = [], ToolCalls.finish

    async def noting(*arguments, **options):
        notes.append(await finish(*arguments, **options))
        return notes[-1]

    monkeypatch.setattr(ToolCalls, "finish", noting)
    steps = (bash("frob; ls -A ~ ~/code"), bash("ls -A ~ ~/code"), Reply("Done."))
    async with drive(*steps, answers=["once"] * 2, ask="irreversible") as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("Writes are not traced here")
        Path(environment["HOME"], "code").mkdir()
        Path(environment["HOME"], "other").touch()
        await driver.turn("Go on.")
    assert ["other" in each.output for each in driver.of(Finished)] == [False, True]
    assert "hid most of what is in ~." in notes[0][0] and notes[1] == []
