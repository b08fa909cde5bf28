"""Every address that the installed `sentinel` looks up or connects to, from its start to its end."""

import pytest

from tests.support.command import run_sentinel
from tests.support.driver import write
from tests.support.model_server import replies

WATCH = """
import sys

def note(event, details):
    if event in ("socket.connect", "socket.sendto") and isinstance(details[1], tuple):
        host, port = details[1][:2]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host, port = (*details, "")[:2]
    else:
        return
    with open(LOG, "a") as log:
        print(host.decode() if isinstance(host, bytes) else host, port, sep=":", file=log)

sys.addaudithook(note)
"""


@pytest.fixture
def contacts(tmp_path, environment):
    log = tmp_path / "contacts"
    log.touch()
    (tmp_path / "watch").mkdir()
    (tmp_path / "watch/sitecustomize.py").write_text(f"LOG = {str(log)!r}\n{WATCH}")
    environment["PYTHONPATH"] = str(tmp_path / "watch")
    return lambda: set(log.read_text().split())


def test_a_run_contacts_only_the_chosen_model(repo, environment, server, variables, provider, contacts):
    server.script = replies(write("done"))
    named = ["--base-url", server.openai_url] * (provider == "server")
    words = ["run", "Write done", "--agent", "builtin", "--until", "test -f done", *named]
    ran = run_sentinel(repo, environment | variables[provider], *words)
    assert ran.returncode == 0, ran.stdout
    model = server.url.removeprefix("http://")
    [self_tests_own_port] = contacts() - {model}
    assert model in contacts() and self_tests_own_port.startswith("127.0.0.1:")
