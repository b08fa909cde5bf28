"""What is particular to Pi, against its real program. Only the model is scripted."""

import asyncio
import json
from decimal import Decimal

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.pi import link
from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Called, Noticed
from sentinel_tui.spend.usage import Usage
from tests.agents.rigs.base import rig_for
from tests.agents.test_conformance import SCRIPTS, endings, heard, script, session
from tests.support.model_server import ModelServer, Status
from tests.support.repo import write_files
from tests.support.waiting import alive, children_with, wait_until

pytestmark = pytest.mark.third_party


@pytest.fixture
def rig(repo, environment):
    write_files(repo, SCRIPTS)
    with ModelServer() as server:
        yield rig_for("pi", repo, environment, server)


def notices(driver):
    return "\n".join(event.text for event in driver.of(Noticed))


def sleepers():
    """A runner may not write in the repository, so its command leaves no pid file."""
    return [each.pid for each in children_with("sleep 600", recursive=True)]


async def test_calls_keep_their_order_and_the_repository_is_left_alone(rig):
    write_files(rig.repo, {".pi/commands/a.md": "A", "keys.sh": "env; echo listed-all\n"})
    rig.environment["ANTHROPIC_API_KEY"] = "another-dummy-key"
    calls = (
        Call("write", {"path": "a.txt", "content": "one"}),
        Call("edit", {"path": "a.txt", "old": "one", "new": "two"}),
        Call("grep", {"pattern": "main"}),
        Call("bash", {"command": "sh keys.sh"}),
    )
    async with session(rig, "once") as driver:
        script(rig, Reply(calls=calls))
        await driver.turn("go")
    assert endings(driver) == ["done"]
    assert (rig.repo / "a.txt").read_text() == "two"
    assert (rig.repo / ".pi/commands/a.md").exists()
    assert [event.tool for event in driver.of(Called)] == [call.tool for call in calls]
    assert "listed-all" in heard(rig)
    assert "dummy-key" not in heard(rig)
    assert "def main" not in heard(rig)
    assert b".pi/sentinel" not in rig.server.requests[0].raw


async def test_an_interrupt_ends_a_sub_agents_command(rig):
    async with session(rig, "once") as driver:
        script(rig, rig.delegate(), helper=[rig.bash("sh serve.sh")])
        driver.session.send("go")
        [pid] = await asyncio.to_thread(wait_until, sleepers)
        driver.session.interrupt()
        await driver.session.idle()
        await asyncio.to_thread(wait_until, lambda: not alive(pid))
        await driver.turn("again")
    assert endings(driver) == ["interrupted", "done"]


async def test_a_sub_agent_is_held_to_the_budget(rig):
    script(rig, rig.delegate(), helper=[replace(rig.bash("ls"), usage=Usage(input=10, output=5_000))] * 5)
    async with session(rig, "stop", price=(Decimal(0), Decimal(100)), budget=Decimal("0.35")) as driver:
        await driver.turn("go")
    assert endings(driver) == ["budget"]
    assert len(rig.server.requests) == 2


async def test_a_refused_key_is_named(rig):
    script(rig, Status(401))
    async with session(rig) as driver:
        await driver.turn("go")
    assert endings(driver) == ["failed"]
    assert "sign in" in notices(driver)


async def test_no_login_is_named(rig):
    (rig.home / ".pi/agent/models.json").unlink()
    async with session(rig, model=None) as driver:
        await driver.turn("go")
    assert endings(driver) == ["failed"]
    assert "/login" in notices(driver)


async def test_no_prompt_is_sent_without_the_extension(rig, tmp_path, monkeypatch):
    write_files(tmp_path, {"empty.ts": "export default () => {};"})
    monkeypatch.setattr(link, "_HELD", (*link._HELD[:-1], str(tmp_path / "empty.ts")))
    async with session(rig) as driver:
        await driver.turn("go")
    assert "did not load Sentinel's extension" in notices(driver)
    assert not rig.server.requests


async def test_a_claude_login_is_billed_for_each_token(rig):
    login = {"type": "oauth", "access": "dummy-token", "refresh": "dummy-token", "expires": 10**14}
    write_files(rig.home, {".pi/agent/auth.json": json.dumps({"anthropic": login})})
    async with session(rig) as driver:
        await driver.turn("go")
        assert driver.session.meter().usage.total
        assert not driver.session.meter().is_equivalent
    assert endings(driver) == ["done"]
