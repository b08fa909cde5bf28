import pytest

from sentinel_tui.journal.events import Answered, Asked, Decided, Noticed
from sentinel_tui.session import ledger_watch
from tests.support.driver import bash
from tests.support.repo import write_files


@pytest.mark.parametrize(("action", "allowed"), [("allow", True), ("deny", False)])
async def test_a_rule_written_by_hand_withdraws_the_open_card(drive, workspace, action, allowed):
    async with drive(bash("sometool")) as driver:
        driver.session.send("go")
        await driver.until(Asked)
        write_files(workspace.state, {workspace.ledger_file: f'[[{action}]]\nshape = "sometool"\n'})
        assert (await driver.until(Decided)).allowed == allowed
        assert driver.of(Answered)[0].value == "withdrawn"


async def test_a_broken_file_is_named_once_and_so_is_its_repair(drive, workspace):
    async with drive() as driver:
        workspace.user_ledger_file.write_text("\n[[allow")
        await driver.until(Noticed, lambda notice: "line 2" in notice.text)
        workspace.user_ledger_file.unlink()
        await driver.until(Noticed, lambda notice: "in force again" in notice.text)
    assert sum("line 2" in notice.text for notice in driver.of(Noticed)) == 1


async def test_it_still_works_where_a_folder_cannot_be_watched(drive, workspace, monkeypatch):
    monkeypatch.setattr(ledger_watch, "RECHECK_MILLISECONDS", 600_000)
    workspace.ledger_file.parent.write_text("not a folder")
    async with drive() as driver:
        workspace.user_ledger_file.write_text("\n[[allow")
        await driver.until(Noticed, lambda notice: "line 2" in notice.text)
