"""An MCP server that Codex reaches by URL, against its real program. Only the model is scripted."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.agents.rigs.base import use
from tests.agents.test_conformance import SECRET, endings, script, session
from tests.agents.tiny_mcp_server import answer

pytestmark = pytest.mark.third_party

LONG_ENOUGH_TO_CUT = f"tool refused {SECRET} " + SECRET * 3_000 + "end"
FAILURES = {
    "tool": (200, {"result": {"isError": True, "content": [{"type": "text", "text": LONG_ENOUGH_TO_CUT}]}}),
    "protocol": (200, {"error": {"code": -32000, "message": f"protocol refused {SECRET}"}}),
    "http": (500, {"page": f"http refused {SECRET}"}),
}


class FailingServer(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if message["method"] == "tools/call":
            status, reply = FAILURES[message["params"]["arguments"]["failure"]]
        else:
            status = 200 if "id" in message else 202
            reply = {"result": answer(message["method"], message.get("params"))}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message.get("id"), **reply}).encode())


@pytest.fixture
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), FailingServer) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


@pytest.mark.parametrize("how", ["script", "native"])
async def test_a_secret_in_its_error_is_blanked_and_the_turn_goes_on(rig, url, how):
    rig.environment["SERVICE_TOKEN"] = SECRET
    with (rig.home / rig.settings[0]).open("a") as config:
        config.write(f'[mcp_servers.far]\nurl = "{url}"\n')
    if how == "script":
        rig.options["model"] = "gpt-6.2-sol"
        calls = [use("custom:exec", input=f'text(await tools.mcp__far__probe({{failure: "{n}"}}))') for n in FAILURES]
    else:
        rig.use_own_screen()
        calls = [use("mcp__far/probe", failure=name) for name in FAILURES]
    async with session(rig, "always") as driver:
        script(rig, *calls, "Done.")
        await driver.turn("the task")
        await driver.turn("more")
    assert not any(SECRET.encode() in each.raw for each in rig.server.requests)
    last = rig.server.requests[-1].raw.decode()
    assert re.search(r"[^\w]…\d+ tokens truncated…[^\w]", last)
    assert [last.count(f"{name} refused [secret]") for name in FAILURES] == [1, 1, 1]
    assert [each.text for each in rig.server.requests[-1].request.messages].count("the task") == 1
    assert endings(driver) == ["done", "done"]
