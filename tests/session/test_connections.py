"""Connections and installs that wait for a card. The servers are mocks on the loopback, and the model is scripted."""

import asyncio
import os
import socket
import sys

import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Asked, Decided, Finished, Parked, Unparked
from sentinel_tui.journal.options import Options
from sentinel_tui.sandbox import namespaces
from sentinel_tui.session.session import Session
from tests.sandbox.test_sandbox import need
from tests.support.driver import Driver, bash
from tests.support.mock_site import serve_site
from tests.support.model_server import replies
from tests.support.repo import write_files


@pytest.fixture
def server(repo):
    with serve_site() as server:
        write_files(repo, {"get.sh": f"curl -s {server.url}/a & curl -s {server.url}/b; wait; curl -s {server.url}/c"})
        yield server


def need_tracing(driver):
    if not driver.session.commands.sandbox.is_tracing:
        pytest.skip("Writes are not traced here")


async def test_a_commands_connections_share_one_card_and_one_entry(drive, server):
    steps = [bash("sh get.sh | tail")] * 4
    async with drive(*steps, Reply("Done."), answers=["reject", "once", "always"], ask="irreversible") as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    assert len(driver.cards) == 3 and len(server.paths) == 9
    assert f"localhost:{server.server_address[1]}" in driver.cards[0].why[0]
    entries = [(each.allowed, each.by) for each in driver.of(Decided) if each.tool == "connect"]
    assert entries == [(False, "person"), (True, "person"), (True, "person"), (True, "monitor")]


async def test_in_a_loop_a_yes_in_the_inbox_lets_the_command_connect_once(workspace, server):
    script = replies(*[bash("sh get.sh | tail"), Reply("Done.")] * 3)
    options = Options(agent="builtin", loop=True, ask="irreversible")
    async with Driver(Session(workspace, options, script=script, attended=False)) as driver:
        need_tracing(driver)
        driver.session.subscribe(driver.session.inbox.hear)
        await driver.turn("Go on.")
        [parked] = driver.of(Parked)
        assert not server.paths
        driver.session.inbox.hear(Unparked(parked.id, "once"))
        await driver.turn("Again.")
        await driver.turn("And again.")
    assert len(server.paths) == 3 and len(driver.of(Parked)) == 2


async def test_the_time_limit_does_not_run_while_a_card_waits(drive, server):
    call = Call("bash", {"command": "sh get.sh", "timeout": 5})
    async with drive(Reply(calls=(call,)), Reply("Done."), ask="irreversible") as driver:
        need_tracing(driver)
        driver.session.send("Go on.")
        asked = await driver.until(Asked)
        await asyncio.sleep(5.1)
        driver.session.answer(asked.card.id, "once")
        await driver.session.idle()
    assert len(server.paths) == 3 and all(each.ok for each in driver.of(Finished))


async def test_an_install_asks_at_its_first_write_and_serves_no_other_code(drive, repo):
    write_files(repo, {".gitignore": ".venv/\n", ".venv/pyvenv.cfg": "old\n", "t.sh": "echo x > .venv/mine"})
    command = f"{sys.executable} -m venv --without-pip .venv; sh t.sh"
    steps = (bash(command), Reply("Done."))
    async with drive(*steps, answers=["once", "leave"], write=(".",), ask="irreversible") as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    assert [card.title for card in driver.cards] == ["Let it install?", "The sandbox blocked this command"]
    assert "home" in (repo / ".venv/pyvenv.cfg").read_text() and not (repo / ".venv/mine").exists()


async def test_a_named_program_keeps_its_answer_in_the_background(drive, server):
    job = f"touch up; until [ -e go ]; do sleep .01; done; curl -s {server.url}/late; sh get.sh; touch done"
    job = f"bash -c '{job}' >/dev/null 2>&1 & until [ -e up ]; do sleep .01; done"
    steps = (bash(job), bash("touch go; until [ -e done ]; do sleep .01; done"), Reply("Done."))
    async with drive(*steps, answers=["once", "reject"], write=(".",), ask="irreversible") as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    assert server.paths == ["/late"] and len(driver.cards) == 2
    assert "a job left by" in driver.cards[1].why[0] and "get.sh" in driver.cards[1].why[0]


async def test_a_yes_to_ssh_opens_only_the_ports_that_it_names(drive, repo, server, monkeypatch):
    need("ssh")
    monkeypatch.setattr(namespaces, "has_abstract_sockets", lambda: False)  # As on a kernel that cannot fence them.
    port, name = server.server_address[1], f"sentinel-{os.getpid()}"
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect('\\0{name}')"
    write_files(repo, {"settings": f"HostName 127.0.0.1\nPort {port}\n", "abstract.py": connect})
    commands = (
        f"ssh -v -F /dev/null -p {port} 127.0.0.1 true",
        *["ssh -v -F settings box true"] * 2,
        "ssh -F /dev/null -o 'ProxyCommand python abstract.py' box true",
    )
    answers = ["once", "once", "reject", "once", "once", "once"]
    with socket.create_server(f"\0{name}", family=socket.AF_UNIX):
        async with drive(*map(bash, commands), Reply("Done."), ask="irreversible", answers=answers) as driver:
            need_tracing(driver)
            await driver.turn("Go on.")
    outputs = [each.output for each in driver.of(Finished) if each.output]
    assert ["Connection established" in each for each in outputs[:3]] == [True, False, True]
    assert [f"localhost:{port}" in card.why[0] for card in driver.cards] == [False, False, True, False, True, False]
    assert "PermissionError" in outputs[3]
