"""The self-test, in the real sandbox. A wall is broken by leaving out the mount that makes it."""

import os
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Noticed, Started
from sentinel_tui.sandbox.mount_plan import MountPlanner
from sentinel_tui.sandbox.self_test import PREFIX, SelfTest
from sentinel_tui.sandbox.walls import WALL_NAMES
from sentinel_tui.ui.sandbox_text import sandbox_text
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from tests.sandbox.test_sandbox import lacking
from tests.support.backends import on_both, usual_backend
from tests.support.tracing import turn_off_sealing


async def open_and_close(workspace, backend=None):
    sandbox = build_sandbox(workspace, locations_of(workspace), backend or usual_backend())
    why = await sandbox.open(workspace.environment)
    await sandbox.close()
    if "self-test" not in why and why:
        lacking(why)
    return sandbox, why


def change_mounts(monkeypatch, change):
    """`change` gets the finished table, and the folder of the test's files."""
    plan = MountPlanner.mounts

    def mounts(planner, command, profile, *rest, **options):
        table = plan(planner, command, profile, *rest, **options)
        for path in profile.protected:
            change(table, path.removesuffix("/open/protected"))
        return table

    monkeypatch.setattr(MountPlanner, "mounts", mounts)


@on_both
async def test_all_walls_hold_and_nothing_is_left(workspace, repo, tmp_path, backend):
    abandoned = tmp_path / f"home/{PREFIX}old"
    abandoned.mkdir()
    os.utime(abandoned, (0, 0))
    before = set(repo.rglob("*"))
    sandbox, why = await open_and_close(workspace, backend)
    assert (why, sandbox.walls.failures, sandbox.why_asks_more) == ("", {}, "")
    assert set(repo.rglob("*")) == before
    assert not list(tmp_path.rglob(f"{PREFIX}*"))
    assert not (workspace.state / "cache-layers").exists()


def test_with_no_sandbox_no_wall_holds(workspace):
    with closing(SelfTest(locations_of(workspace))) as test:
        output = subprocess.run(["bash", "-c", test.command], capture_output=True, text=True, check=True).stdout
        assert test.walls(output, WALL_NAMES).failures == dict.fromkeys(WALL_NAMES, "was not stopped")


@pytest.mark.parametrize("output", ["", "done done", "done done 2 2 2 2 2 2"])
def test_a_command_that_did_not_run_proves_no_wall(workspace, output):
    with closing(SelfTest(locations_of(workspace))) as test:
        assert not test.walls(output, WALL_NAMES).held


@pytest.mark.parametrize(
    ("wall", "path"),
    [("outside", "shown/outside"), ("protected", "open/protected"), ("secret", "open/secret")],
)
async def test_there_is_no_sandbox_without_these(workspace, monkeypatch, wall, path):
    change_mounts(monkeypatch, lambda table, top: table.allow(f"{top}/{path}"))
    sandbox, why = await open_and_close(workspace)
    assert sandbox.walls.failures == {wall: "was not stopped"}
    assert WALL_NAMES[wall] in why


async def test_a_sandbox_that_hides_everything_proves_no_wall(workspace, monkeypatch):
    change_mounts(monkeypatch, lambda table, top: table.hide(f"{top}/shown"))
    sandbox, why = await open_and_close(workspace)
    assert not sandbox.walls.held and "could not be tried" in why


async def test_with_no_seal_the_level_is_new_and_the_session_says_why(drive, monkeypatch):
    turn_off_sealing(monkeypatch)
    async with drive(Reply("Done."), ask="irreversible") as driver:
        started = driver.of(Started)[0]
        if started.no_sandbox:
            lacking(started.no_sandbox)
    assert (started.ask, started.failed_walls) == ("new", ("home",))
    assert sandbox_text(started, SimpleNamespace(warning="yellow")).plain == "5 of 6 walls"
    assert any("a read of the home folder was not stopped" in each.text for each in driver.of(Noticed))
