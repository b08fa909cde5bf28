import pytest

from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.workspace import Workspace
from tests.support.driver import Driver
from tests.support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def claude(repo, environment, server):
    """Opens a real session on the real binary, with the scripted model."""
    pytest.importorskip("claude_agent_sdk")
    environment |= {"ANTHROPIC_API_KEY": "dummy-key-for-tests", "ANTHROPIC_BASE_URL": server.url}

    def opened(*answers, resume=None, attended=True, **options):
        options = Options(**{"agent": "claude", "model": "claude-sonnet-4-5", **options})
        return Driver(Session(Workspace.find(repo, environment), options, resume=resume, attended=attended), answers)

    return opened
