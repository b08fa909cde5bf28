import os
import shutil
import socket
import subprocess
import sys

import pytest

from tests.support import isolation


@pytest.mark.third_party
def test_children_have_a_working_loopback_and_no_route_out():
    with socket.create_server(("127.0.0.1", 0)) as server:
        child = (
            f"import socket; socket.create_connection({server.getsockname()}); print(open('/proc/net/route').read())"
        )
        printed = subprocess.check_output([sys.executable, "-c", child], text=True)
    assert printed.strip().splitlines()[1:] == []


def test_provider_and_proxy_variables_are_removed(monkeypatch):
    names = ["ANTHROPIC_BASE_URL", "CLAUDECODE", "MISTRAL_API_KEY", "https_proxy"]
    for name in names:
        monkeypatch.setenv(name, "set")
    isolation.forget_providers()
    assert not os.environ.keys() & names
    assert "PATH" in os.environ


def test_an_installed_agent_is_taken_off_path_and_the_programs_beside_it_stay(monkeypatch, tmp_path):
    for name in ("claude", "other"):
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    isolation.hide_installed_agents()
    assert shutil.which("claude") is None
    assert os.path.samefile(shutil.which("other"), tmp_path / "other")
