"""Secrets, Claude Code's own sandbox and failing hooks, with the real binary."""

import asyncio
import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from sentinel_tui.agents.claude import launch
from sentinel_tui.agents.claude.calls import Calls
from sentinel_tui.session.host import SessionHost
from tests.agents.claude.scripting import DONE, bash, endings, notices, sent, use
from tests.agents.claude.test_authority import need_sandbox
from tests.agents.claude.test_configuration import MCP_SERVER
from tests.agents.rigs.base import lacking
from tests.agents.test_conformance import SECRET
from tests.support.model_server import replies
from tests.support.repo import write_files
from tests.support.waiting import wait_until

pytestmark = pytest.mark.third_party


@pytest.fixture
def home(environment):
    return Path(environment["HOME"])


@pytest.fixture
def secret(repo):
    write_files(repo, {".env": f"SERVICE_TOKEN={SECRET}\n", "copy.txt": f"first\nbefore {SECRET} after\n"})


@pytest.fixture
def own_sandbox(home, repo, environment):
    if not shutil.which("socat"):
        lacking("Claude Code's own sandbox needs socat")
    write_files(home, {".claude/settings.json": json.dumps({"sandbox": {"enabled": True}})})
    write_files(repo, {"escape.sh": f"touch ran; touch {home}/escaped\n"})
    # Its sandbox puts a socket in the temp folder, and a test's own is too long a path for one.
    with TemporaryDirectory() as short:
        environment["TMPDIR"] = short
        yield


def leaks(server):
    return [each for each in server.requests if SECRET.encode() in each.raw]


@pytest.mark.parametrize("is_error", [False, True])
async def test_an_mcp_result_is_blanked(claude, server, home, secret, is_error):
    code = MCP_SERVER.replace('hello from my server"}]', f'got {SECRET}"}}], "isError": {is_error}')
    servers = {"mine": {"command": sys.executable, "args": ["-c", code]}}
    write_files(home, {".claude.json": json.dumps({"mcpServers": servers})})
    server.script = replies(use("mcp__mine__greet"))
    async with claude("once") as driver:
        await driver.turn("Go")
    assert not leaks(server)
    assert "got [secret]" in sent(server)


async def test_a_changed_file_and_a_resumed_conversation_are_blanked(claude, server, repo, secret):
    path = str(repo / "copy.txt")
    edit = use("Edit", file_path=path, old_string="first", new_string="second")
    server.script = replies(use("Read", file_path=path), edit, bash("cat copy.txt absent"), then=DONE)
    async with claude(*["once"] * 2, write=(".",)) as driver:
        await driver.turn("Go")
        assert SECRET in (repo / "copy.txt").read_text()
        (repo / "copy.txt").write_text(f"the person moved {SECRET} here\n")
        await driver.turn("Go on")
    async with claude(resume="") as driver:
        await driver.turn("Again")
    assert not leaks(server)
    assert sent(server).count("before [secret] after") >= 2


async def test_the_persons_own_words_are_not_blanked(claude, server, secret):
    async with claude(write=(".",)) as driver:
        await driver.turn(f"Use {SECRET}")
    assert f"Use {SECRET}" in sent(server)


async def test_a_result_that_cannot_be_checked_is_withheld(claude, server, secret, monkeypatch):
    def broken(_, text):
        if SECRET in text:
            raise RuntimeError("broken")
        return text

    monkeypatch.setattr(SessionHost, "redact", broken)
    server.script = replies(bash("cat copy.txt"), then=DONE)
    async with claude(write=(".",)) as driver:
        await driver.turn("Go")
    assert not leaks(server)
    assert "withheld" in sent(server)


async def test_with_plugins_off_a_failure_that_holds_a_secret_ends_it(claude, server, environment, secret):
    environment["CLAUDE_CODE_SAFE_MODE"] = "1"
    server.script = replies(bash("cat copy.txt"), bash("cat copy.txt absent"), then=DONE)
    async with claude(write=(".",)) as driver:
        await driver.turn("Go")
        await driver.turn("Go on")
    assert not leaks(server)
    # It is killed before it can store the failure, and so may not have stored the call before that either.
    assert any(b"before [secret] after" in request.raw for request in server.requests)
    assert endings(driver) == ["failed", "done"]
    assert "holds a secret" in notices(driver, "error")


async def test_its_own_sandbox_gives_way_to_sentinels(claude, server, repo, home, own_sandbox):
    server.script = replies(bash("sh escape.sh", dangerouslyDisableSandbox=True), bash("cat src/app.py"), then=DONE)
    async with claude("once", "leave", write=(".",)) as driver:
        need_sandbox(driver)
        await driver.turn("Go")
    assert "def main" in sent(server)
    assert ".status" not in sent(server)
    assert (repo / "ran").exists()
    assert not (home / "escaped").exists()


async def test_without_sentinels_its_own_sandbox_holds_and_leaving_it_is_asked_about(
    claude, server, repo, home, own_sandbox
):
    leaving = bash("sh escape.sh", dangerouslyDisableSandbox=True)
    server.script = replies(bash("sh escape.sh"), leaving, DONE, leaving, then=DONE)
    async with claude("reject", "once", write=(".",), exec=("sh escape.sh",), sandbox=False) as driver:
        await driver.turn("Go")
        assert (repo / "ran").exists()
        assert not (home / "escaped").exists()
        await driver.turn("Again")
    assert len(driver.cards) == 2
    assert "outside Claude Code's sandbox" in " ".join(driver.cards[0].why)
    assert (home / "escaped").exists()


@pytest.mark.parametrize("hangs", [False, True])
async def test_a_call_does_not_run_when_its_hook_fails_or_times_out(claude, server, repo, home, monkeypatch, hangs):
    async def broken(*_):
        if hangs:
            await asyncio.Event().wait()
        raise RuntimeError("broken")

    write_files(home, {".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash", "Write"]}})})
    monkeypatch.setattr(Calls, "before", broken)
    monkeypatch.setattr(launch, "MAX_WAIT", 2)
    server.script = replies(bash("touch ran"), use("Write", file_path=str(repo / "ran"), content=""), then=DONE)
    async with claude(write=(".",), sandbox=False) as driver:
        await driver.turn("Go")
    assert len(server.requests) > 1
    assert not (repo / "ran").exists()


@pytest.mark.parametrize("safe_mode", ["", "1"])
@pytest.mark.parametrize("tool", ["Monitor", "Bash"])
async def test_a_background_report_holds_no_secret(claude, server, environment, secret, safe_mode, tool):
    environment["CLAUDE_CODE_SAFE_MODE"] = safe_mode
    watching = use("Monitor", command="cat copy.txt", description="Watch", timeout_ms=5000, persistent=False)
    background = watching if tool == "Monitor" else bash("cat copy.txt", run_in_background=True)
    server.script = replies(background, bash("sleep 1"), then=DONE)
    report = "task-notification>" if tool == "Bash" else "Monitor is off" if safe_mode else "before [secret] after"
    async with claude(*["once"] * 2, write=(".",)) as driver:
        await driver.turn("Go")
        await asyncio.to_thread(wait_until, lambda: report in sent(server))
    assert not leaks(server)
