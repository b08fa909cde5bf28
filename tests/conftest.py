import os
import sys
from pathlib import Path

import pytest

from sentinel_tui.journal.options import Options
from sentinel_tui.sandbox.backend_names import BACKEND_VARIABLE
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.workspace import Workspace
from tests.support.backends import backend_of, usual_backend
from tests.support.driver import Driver
from tests.support.model_server import replies
from tests.support.repo import make_repo


@pytest.fixture
def backend(request):
    """The sandbox's back end, by name. `on_both` sets it."""
    return backend_of(request.node) or usual_backend()


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo")


@pytest.fixture
def environment(tmp_path, request):
    """Nothing of the machine's but its PATH. TMPDIR is moved so that the repository is not scratch space.

    Most tests are of cards, so the level is `new`. A test of the other level gives `ask="irreversible"`.
    """
    folders = {"HOME": tmp_path / "home", "SENTINEL_HOME": tmp_path / "state", "TMPDIR": tmp_path / "temp"}
    for folder in folders.values():
        folder.mkdir(exist_ok=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {
        "PATH": path,
        "LANG": "C.UTF-8",
        "SENTINEL_ASK": "new",
        BACKEND_VARIABLE: backend_of(request.node) or "",
        **{name: str(folder) for name, folder in folders.items()},
    }


@pytest.fixture
def workspace(repo, environment):
    return Workspace.find(repo, environment)


@pytest.fixture
def drive(workspace):
    """Builds a driver whose model gives these scripted replies in order."""

    def build(*scripted, answers=(), resume=None, script=None, **options):
        script = script or replies(*scripted)
        session = Session(workspace, Options(agent="builtin", **options), resume=resume, script=script)
        return Driver(session, answers)

    return build
