"""The real uv, with a private index on the loopback. The model is scripted."""

import io
import ssl
import sys
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from zipfile import ZipFile

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Finished, Started
from sentinel_tui.journal.options import Options
from sentinel_tui.sandbox.network.index_tls import self_signed
from sentinel_tui.sandbox.network.uv_logins import UvLogins
from sentinel_tui.sandbox.profile import Program, SandboxProfile
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.workspace import Workspace
from tests.sandbox.test_sandbox import lacking
from tests.support.backends import on_both
from tests.support.driver import Driver, bash
from tests.support.model_server import replies
from tests.support.repo import git, write_files

LOGIN = b"Basic " + b64encode(b"ada:hunter2")
WHEEL = "acme-1-py3-none-any.whl"
PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["acme"]\n'
NAMED = '[[tool.uv.index]]\nname = "my-corp"\nurl = "{}"\n'
CODE = """\
import acme, os, subprocess, sys
print("imported", "hunter" in str(os.environ) + open(f"/proc/{os.getppid()}/environ").read(), flush=True)
subprocess.run(["curl", "-sk", "-o/dev/null", "-w", "curl got %{http_code}", sys.argv[1]])
own = subprocess.run(["uv", "pip", "compile", "--no-cache", "pyproject.toml"], capture_output=True)
print(", its own uv got 401:", b"401" in own.stderr)
"""


def wheel():
    files = {
        "METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\n",
        "RECORD": "",
    }
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        archive.writestr("acme.py", "")
        for name, text in files.items():
            archive.writestr(f"acme-1.dist-info/{name}", text)
    return content.getvalue()


class Index(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.logins.append(self.headers.get("Authorization", "").encode())
        body = wheel() if self.path.endswith(WHEEL) else f'<a href="/{WHEEL}">{WHEEL}</a>'.encode()
        self.send_response(200 if self.server.logins[-1] == LOGIN else 401)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def index(tmp_path):
    certificate, key = self_signed(["localhost"])
    write_files(tmp_path, {"index.crt": certificate.decode(), "index.key": key.decode()})
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "index.crt", tmp_path / "index.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.logins, server.url = [], f"https://localhost:{server.server_address[1]}/simple"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def uv_run(repo, environment, index, backend, **variables):
    """Returns what it printed. Every card gets a yes."""
    write_files(repo, {"pyproject.toml": PROJECT, "code_.py": CODE})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Declare acme")
    variables |= {"UV_INDEX_MY_CORP_USERNAME": "ada", "UV_INDEX_MY_CORP_PASSWORD": "hunter2", "UV_HTTP_RETRIES": "0"}
    variables |= {"PATH": f"{Path(sys.executable).parent}:{environment['PATH']}", "SENTINEL_SANDBOX_BACKEND": backend}
    tool = "uvx --no-cache --from acme python -c 'import acme; print(\"tool ran\")'"
    variables["UV_DEFAULT_INDEX"] = f"my-corp={index.url}"
    script = replies(bash(f"uv run python code_.py {index.url} && {tool}"), Reply("Done."))
    options = Options(agent="builtin", ask="irreversible", write=(".",))
    session = Session(Workspace.find(repo, environment | variables), options, script=script)
    async with Driver(session, ["once"] * 6) as driver:
        if why := driver.of(Started)[0].no_sandbox:
            lacking(why)
        await driver.turn("Go on.")
    return "".join(each.output for each in driver.of(Finished))


@pytest.mark.linux
@on_both
async def test_uv_run_syncs_with_the_login_and_its_code_gets_none(repo, environment, index, tmp_path, backend):
    output = await uv_run(repo, environment, index, backend, SSL_CERT_FILE=f"{tmp_path}/index.crt")
    assert "imported False\ncurl got 401, its own uv got 401: True" in output and "tool ran" in output
    assert "hunter" not in (repo / "uv.lock").read_text() and index.url in (repo / "uv.lock").read_text()


@pytest.mark.linux
async def test_an_index_with_an_untrusted_certificate_gets_no_login(repo, environment, index):
    assert "Failed to fetch" in await uv_run(repo, environment, index, "bubblewrap")
    assert not index.logins


def test_where_a_login_is_found(workspace, repo, tmp_path):
    locations = locations_of(workspace)
    home = Path(locations.home)
    write_files(home, {".netrc": "machine netrc.test login ada password hunter2\nmachine forge.test password x"})
    write_files(home, {".config/uv/uv.toml": 'index-url = "http://ada:hunter2@settings.test"'})
    write_files(repo, {"pyproject.toml": NAMED.format("http://named.test"), "uv.toml": "broken ="})
    write_files(repo, {"api/pyproject.toml": NAMED.format("http://same-name.test") + NAMED.format("http://netrc.test")})
    variables = {"UV_INDEX_MY_CORP_USERNAME": "ada", "UV_INDEX_MY_CORP_PASSWORD": "hunter2"}
    variables["UV_INDEX"] = "http://public.test other=http://ada:hunter%32@variable.test http://bad:port:x"

    def hosts(name, revealed=()):
        profile = SandboxProfile(programs=(Program(name, (name, "run")),), revealed=set(revealed))
        logins = UvLogins(locations, variables, tmp_path).for_command(profile, str(repo))
        assert all(each.authorization == LOGIN for each in logins.indexes)
        return {each.host.removesuffix(".test") for each in logins.indexes}

    assert hosts("uv") == {"variable", "named", "settings", "netrc"}
    assert hosts("uv", ["$UV_INDEX", f"{home}/.netrc"]) == {"named", "settings"}
    assert hosts("npm") == set()
