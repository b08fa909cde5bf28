import asyncio
import http.client
import socket
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

from tests.ui.screen import PRICED, Replies, bash, running


def fetch(address):
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(address).port, timeout=10)) as connection:
        connection.request("GET", "/page.txt")
        return connection.getresponse().read()


async def test_a_dev_server_shows_its_port_and_one_key_opens_it(workspace, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    (workspace.root / "page.txt").write_text("hello")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = Replies(bash(f"python3 -m http.server {port} -b 127.0.0.1 &"))
    requests = []
    async with running(workspace, lambda each: requests.append(each) or script(each), prompt="go") as screen:
        await screen.armed()
        if screen.view.session.commands.why_no_sandbox:
            pytest.skip("needs a sandbox")
        await screen.press("y")
        await screen.see(f"opens port {port} in your browser, where the page is no longer contained")
        assert not opened
        await screen.press("f7")
        await screen.see(f"Port {port} is open at")
        assert await asyncio.to_thread(fetch, opened[0]) == b"hello"
        await screen.see("running in the background")
        await screen.send("/ps")
        await screen.see(f":{port} ")
        await screen.see("GET /page.txt")
        await screen.press("ctrl+x")
        await screen.see("○ ended")
        await screen.press("escape")
        await screen.until(lambda: "✓ bash python3" in screen.text and "opens port" not in screen.text)
        await screen.send("Go on")
        await screen.until(lambda: "The user stopped this background command" in str(requests))


async def test_without_a_sandbox_only_the_chosen_command_is_stopped_and_its_log_is_text(workspace):
    workspace.root.joinpath("a.sh").write_text("printf '[b]one\\033[2J ghp_%036d\\n' 7; exec sleep 600")
    script = Replies(bash("sleep 601 &"), bash("sh a.sh > out.log &"))
    async with running(workspace, script, replace(PRICED, sandbox=False), prompt="go") as screen:
        await screen.answer("y")
        await screen.see("2 commands in the background")
        await screen.send("/ps")
        await screen.see("[b]one")
        assert "ghp_0000" not in screen.text
        await screen.press("ctrl+x")
        await screen.see("○ ended")
        await screen.press("escape")
        await screen.see("1 command in the background")
        assert "sleep 601 &  running in the background" in screen.text
