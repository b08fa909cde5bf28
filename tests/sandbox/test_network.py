"""The proxy, the host's ports and dev servers, through real commands. Every server is a mock on the loopback."""

import asyncio
import socket
import threading
from base64 import b64encode
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import pytest

from sentinel_tui.sandbox.network import addresses
from sentinel_tui.sandbox.network.connection import ConnectionAnswer
from sentinel_tui.sandbox.network.upstream import upstream_for
from sentinel_tui.sandbox.profile import Program, SandboxProfile
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from sentinel_tui.workspace.workspace import Workspace
from tests.sandbox.test_sandbox import Box, lacking, need
from tests.support.repo import GIT_ENVIRONMENT, write_files
from tests.support.waiting import wait_until

YES = ConnectionAnswer(True, local_addresses=frozenset({"127.0.0.1"}))
NO = ConnectionAnswer(False, "You said no.")


class Echo(BaseHTTPRequestHandler):
    """Answers with the request's path and body. As a proxy, it is itself the far end of each tunnel."""

    def do_GET(self):
        self.server.requests.append(self.headers)
        body = self.path.encode() + self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def do_CONNECT(self):
        self.server.requests.append(self.headers)
        self.send_response(200)
        self.end_headers()
        self.close_connection = False

    def log_message(self, *_):
        pass


@pytest.fixture
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.requests, server.port = [], server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """The stub resolver, which knows only `*.test`."""
    names = []

    async def resolve(host, port):
        names.append(host)
        if not host.endswith(".test"):
            raise socket.gaierror("no such name")
        return ["127.0.0.1"]

    monkeypatch.setattr(addresses, "resolve", resolve)
    return names


@pytest.fixture
def network(repo, environment):
    need("curl")

    @asynccontextmanager
    async def opened(**variables):
        own = {name: value for name, value in environment.items() if not name.lower().endswith("_proxy")}
        variables = {**GIT_ENVIRONMENT, **own, **variables}
        workspace = Workspace.find(repo, variables)
        box = Box(build_sandbox(workspace, locations_of(workspace)), repo, workspace.state / "traces")
        box.asked, box.withdrawn, box.servers, box.answer = [], [], [], lambda connection: YES

        async def decide(connection):
            box.asked.append(connection)
            try:
                return box.answer(connection) or await asyncio.Future()
            except asyncio.CancelledError:
                box.withdrawn.append(connection)
                raise

        box.sandbox.on_connection, box.sandbox.on_servers = decide, box.servers.append
        if why := await box.sandbox.open(variables):
            lacking(why)
        try:
            yield box
        finally:
            await box.sandbox.close()

    return opened


def naming(*shapes):
    return SandboxProfile(programs=tuple(Program(shape, tuple(shape.split())) for shape in shapes))


async def test_each_request_is_held_for_an_answer(network, mock, looked_up):
    good, bad = f"http://good.test:{mock.port}", f"http://bad.test:{mock.port}"
    async with network() as box:
        box.answer = lambda connection: YES if connection.host == "good.test" else NO
        said = await box.works(f"curl -s -H 'Host: other' -d +body {good}/a?b {bad}/c")
        assert said == f"/a?b+bodySentinel refused the connection to bad.test:{mock.port}. You said no.\n"
        assert [each["Host"] for each in mock.requests] == [f"good.test:{mock.port}"]
        assert await box.works(f"curl -sp {good}/tunnel") == "/tunnel"
        assert "403" in (await box(f"curl -sSp {bad}")).output
        assert looked_up == ["good.test", "good.test"]

        box.answer = lambda connection: ConnectionAnswer(True)
        assert "no rule names that address" in await box.works(f"curl -s {good}")
        box.answer = lambda connection: 1 / 0
        assert "could not be judged" in await box.works(f"curl -s {good}")

        box.asked.clear()
        for request in ("CONNECT a\\033[2J:1 HTTP/1.1", "GET / HTTP/1.1", "CONNECT a:0 HTTP/1.1", "GET http://%70000d"):
            talk = f"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf '{request}\\r\\nHost: a\\r\\n\\r\\n' >&3"
            assert await box.works(f"trap '' PIPE; {talk} 2>/dev/null; head -c 12 <&3") == "HTTP/1.1 400"
        assert box.asked == [] and len(mock.requests) == 2


@pytest.mark.needs("write_tracing")
async def test_a_question_is_withdrawn_when_its_client_or_command_goes(network, mock, repo):
    async with network() as box:
        box.answer = lambda connection: (repo / "asked").touch()
        wait = "until [ -e asked ]; do sleep .01; done; rm asked"
        for count, url in enumerate(("http://a.test", f"http://127.0.0.1:{mock.port}"), 1):
            running = asyncio.create_task(box(f"curl -s {url} & {wait}; kill $!; {wait}"))
            await asyncio.to_thread(wait_until, lambda count=count: len(box.withdrawn) == count)
            (repo / "asked").touch()
            await running
        await box.works(f"curl -s http://a.test >/dev/null 2>&1 & {wait}")
        await asyncio.to_thread(wait_until, lambda: len(box.withdrawn) == 3)
    assert not mock.requests


@pytest.mark.needs("write_tracing")
async def test_a_port_of_the_host_is_asked_about_and_stays_free_inside(network, mock):
    url = f"http://127.0.0.1:{mock.port}"
    blocking = f"exec 3<>/dev/tcp/127.0.0.1/{mock.port}; printf 'GET /raw HTTP/1.0\\r\\n\\r\\n' >&3; tail -c 4 <&3"
    async with network() as box:
        assert await box.works(f"curl -s {url}/a; curl -s --noproxy '' {url}/b; {blocking}") == "/a/b/raw"
        assert [(each.host, each.port, each.is_local) for each in box.asked] == [("localhost", mock.port, True)] * 3
        box.answer = lambda connection: NO
        assert (await box(f"curl -sS {url}")).exit_code == 7
        assert box.after.blocked == []

        box.asked.clear()
        pid = await box.works(f"python -m http.server -b 127.0.0.1 {mock.port} >/dev/null 2>&1 & echo $!")
        await asyncio.to_thread(wait_until, lambda: box.servers)
        assert [server.port for server in box.servers[-1]] == [mock.port]
        assert await box.works(f"curl -s {url}/README.md; curl -s --noproxy '' {url}/README.md") == "# Project\n" * 2
        assert box.asked == []

        published = await box.sandbox.publish_port(mock.port)
        reader, writer = await asyncio.open_connection("127.0.0.1", published)
        writer.write(b"GET /README.md HTTP/1.0\r\n\r\n")
        assert published != mock.port and (await reader.read()).endswith(b"# Project\n")
        writer.close()
        await box.works(f"kill {pid}")
        await asyncio.to_thread(wait_until, lambda: not box.servers[-1])
        with pytest.raises(OSError, match="nothing in the sandbox listens"):
            await box.sandbox.publish_port(mock.port)


async def test_the_persons_proxy_is_used_and_its_password_stays_outside(network, mock):
    password = uuid4().hex
    async with network(ALL_PROXY=f"http://me:{password}@127.0.0.1:{mock.port}", NO_PROXY=".test") as box:
        said = await box.works(
            f"curl -s http://far.invalid/a; curl -sp http://far.invalid/b http://near.test:{mock.port}/c; echo; env"
        )
    assert said.startswith("http://far.invalid/a/b/c\n") and password not in said
    login = "Basic " + b64encode(f"me:{password}".encode()).decode()
    assert [each["Proxy-Authorization"] for each in mock.requests] == [login, login, None, None]


FETCH = "import urllib.request as u; u.urlopen('http://a.test/')"
PASSES_FOR_PARENT = f"""
import os, subprocess, sys
subprocess.run([sys.executable, "-c", "import ctypes, os; ctypes.CDLL(None).ptrace(0x4206, os.getppid(), 0, 0)"])
{FETCH}
"""


@pytest.mark.needs("write_tracing")
async def test_only_the_named_program_is_that_program(network, repo):
    write_files(
        repo,
        {
            "spawns.py": "import subprocess; subprocess.run(['curl', '-s', 'a.test'])",
            "becomes.py": "import os; os.execvp('curl', ['curl', '-s', 'a.test'])",
            "tampers.py": PASSES_FOR_PARENT,
        },
    )
    git = "git ls-remote http://a.test/x"
    late = "(until [ -e go ]; do sleep .01; done; curl -s a.test; touch done) >/dev/null 2>&1 &"
    cases = [
        ("curl -s a.test", ["curl"], "curl"),
        ("env A=1 timeout 9 sh -c 'curl -s a.test | cat'", ["curl"], "curl"),
        (git, ["git status", "git ls-remote"], "git ls-remote"),
        (git, ["git fetch"], None),
        (f"git -c alias.x='!{git}' x", ["git x", "git ls-remote"], None),
        (f'python -c "{FETCH}"', ["python -c"], "python -c"),
        ("python spawns.py", ["python spawns.py", "curl"], None),
        ("python becomes.py", ["python becomes.py", "curl"], None),
        ("python tampers.py", ["python tampers.py"], None),
        ("cp $(which curl) curl; PATH=$PWD:$PATH curl -s a.test", ["curl"], None),
    ]
    async with network() as box:
        box.answer = lambda connection: NO
        for command, shapes, expected in cases:
            box.asked.clear()
            ran = await box(command, naming(*shapes))
            assert [each.program and each.program.shape for each in box.asked] == [expected], (command, ran.output)
        await box.works(late, naming("curl"))
        await box.works("touch go; until [ -e done ]; do sleep .01; done", naming("curl"))
        assert box.asked[-1].is_left_over and box.asked[-1].program is None


@pytest.mark.parametrize(
    "address",
    ["127.0.0.9", "::1", "0.0.0.0", "::", "169.254.1.1", "fe80::1%lo", "::ffff:127.0.0.1", "::ffff:192.0.2.1"],
)
async def test_a_name_cannot_lead_to_this_machine(monkeypatch, address):
    async def resolve(host, port):
        return {"local": [address], "both": [address, "198.51.100.7"]}[host]

    monkeypatch.setattr(addresses, "resolve", resolve)
    with pytest.raises(addresses.Refused):
        await addresses.checked_addresses("local", 80, ())
    assert await addresses.checked_addresses("both", 80, ()) == ["198.51.100.7"]
    assert await addresses.checked_addresses("local", 80, [address]) == [address]


def test_a_host_has_one_spelling():
    spelled = ["PyPI.org.", "[0:0::1]", "127.0.0.1", "a_b.c1"]
    assert list(map(addresses.valid_host, spelled)) == ["pypi.org", "localhost", "localhost", "a_b.c1"]
    for bad in ("", "0x7f.1", "2130706433", "a..b", "a b", "[b]a", "a\n", "\u212a.com", "fe80::1%lo", "a." * 200):
        with pytest.raises(ValueError):
            addresses.valid_host(bad)


def test_no_proxy_is_followed():
    variables = {"https_proxy": "proxy:3128", "NO_PROXY": "corp.example, 10.0.0.0/8,one.example:8443"}
    hosts = [
        ("a.corp.example", 443),
        ("10.1.2.3", 443),
        ("one.example", 8443),
        ("one.example", 443),
        ("xcorp.example", 1),
    ]
    assert [bool(upstream_for(variables, "https", *each)) for each in hosts] == [False, False, False, True, True]


async def test_nodes_fetch_goes_through_the_proxy(network, mock):
    need("node")
    script = (
        f"fetch('http://a.test:{mock.port}/x', {{method: 'POST', body: 'y'}}).then(r => r.text()).then(console.log)"
        ".then(() => fetch('https://b.test')).catch(() => console.log('caught'))"
    )
    async with network() as box:
        box.answer = lambda connection: YES if connection.host == "a.test" else NO
        ran = await box(f'node -e "{script}"')
    assert ran.output.split() == ["/xy", "caught"]
    assert [(each.host, each.port) for each in box.asked] == [("a.test", mock.port), ("b.test", 443)]
