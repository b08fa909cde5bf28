import asyncio
import http.client
import socket
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.ui.screen import Replies, bash, running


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
    script = Replies(bash(f"python3 -m http.server {port} -b 127.0.0.1 >/dev/null 2>&1 &"))
    async with running(workspace, script, prompt="go") as screen:
        await screen.armed()
        if screen.view.session.commands.why_no_sandbox:
            pytest.skip("needs a sandbox")
        await screen.press("y")
        await screen.see(f"opens port {port} in your browser, where the page is no longer contained")
        assert not opened
        await screen.press("f7")
        await screen.see(f"Port {port} is open at")
        assert await asyncio.to_thread(fetch, opened[0]) == b"hello"
