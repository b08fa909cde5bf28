"""Each fault names its cause and the next step, and the session goes on."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.claude import heartbeat, watchdog
from sentinel_tui.journal.events import Asked, Finished, Said
from tests.agents.claude.scripting import bash, cli_process, endings, gone, notices, pid_in, sent
from tests.support.model_server import Reworded, Status, replies

pytestmark = pytest.mark.third_party


async def test_no_key(claude, environment):
    del environment["ANTHROPIC_API_KEY"]
    async with claude() as driver:
        await driver.turn("Go")
    assert "Set ANTHROPIC_API_KEY" in notices(driver, "error")
    assert endings(driver) == ["failed"]


async def test_an_openai_style_server(claude, server):
    async with claude(base_url=server.openai_url) as driver:
        assert "ANTHROPIC_BASE_URL" in notices(driver, "error")


@pytest.mark.parametrize(("status", "words"), [(404, "another with /model"), (401, "Set ANTHROPIC_API_KEY")])
async def test_a_refusing_server(claude, server, environment, status, words):
    environment["CLAUDE_CODE_MAX_RETRIES"] = "0"
    server.script = replies(then=Status(status))
    async with claude(model="no-such-model") as driver:
        await driver.turn("Go")
    assert words in notices(driver, "error")


async def test_a_refused_connection(claude, server, environment):
    environment["CLAUDE_CODE_MAX_RETRIES"] = "1"
    server.go_down()
    async with claude() as driver:
        await driver.turn("Go")
    assert "Retry 1 of 1" in notices(driver, "info")
    assert "Check the connection" in notices(driver, "error")


async def test_a_crash_ends_its_command_and_the_conversation_goes_on(claude, server, repo, capfd):
    server.script = replies("Noted.", bash("sh -c 'echo $$ > pid; exec sleep 300'"), "Back again.")
    async with claude("once") as driver:
        await driver.turn("Remember the word heron")
        driver.session.send("Go")
        pid = await pid_in(repo / "pid")
        cli_process().kill()
        await driver.session.idle()
        assert "stopped unexpectedly" in notices(driver, "error")
        assert [event.ok for event in driver.of(Finished)] == [False]
        await driver.turn("Go on")
        await gone(pid)
        # Which part of the output was thinking is lost with the process.
        assert replace(driver.session.meter().usage, reasoning=0) == replace(server.usage, reasoning=0)
    assert endings(driver) == ["done", "failed", "done"]
    assert driver.of(Said)[-1].text == "Back again."
    assert capfd.readouterr() == ("", "")


async def test_a_hang(claude, server, monkeypatch):
    monkeypatch.setattr(heartbeat, "PING_SECONDS", 0.1)
    server.script = replies(bash("python -c pass"))
    async with claude() as driver:
        driver.session.send("Go")
        await driver.until(Asked)
        process = cli_process()
        process.suspend()
        monkeypatch.setattr(watchdog, "ANSWER_SECONDS", 0.5)
        await driver.session.idle()
        assert "stopped answering" in notices(driver, "error")
        await gone(process.pid)


async def test_a_conversation_that_claude_code_has_deleted(claude, server, environment):
    async with claude() as driver:
        await driver.turn("Remember the word heron")
    shutil.rmtree(Path(environment["HOME"]) / ".claude/projects")
    async with claude(resume=driver.session.id) as driver:
        await driver.turn("Go")
    assert "starts a new one" in notices(driver, "info")
    assert "heron" not in sent(server)
    assert endings(driver) == ["done"]


async def test_a_refusal_fails_the_turn_and_is_no_outage(claude, server):
    server.script = replies(then=Reworded(lambda text: text.replace('"end_turn"', '"refusal"')))
    async with claude(write=(".",)) as driver:
        await driver.turn("Go")
        assert driver.session.meter().usage == server.usage
    assert endings(driver) == ["failed"] and not driver.session.current_turn.agent_fault.transient
    assert "new session" in notices(driver, "error")
