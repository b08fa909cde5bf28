import pytest

from sentinel_tui.agents.builtin import errors
from sentinel_tui.agents.script import with_preflight
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.workspace import Workspace
from tests.support.driver import Driver
from tests.support.model_server import ModelServer


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(errors, "FIRST_DELAY", 0.001)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(params=["anthropic", "openai", "google", "server"])
def provider(request):
    return request.param


@pytest.fixture
def variables(server):
    """By provider: those that lead to the scripted server."""
    return {
        "anthropic": {"ANTHROPIC_API_KEY": "dummy-anthropic", "ANTHROPIC_BASE_URL": server.url},
        "openai": {"OPENAI_API_KEY": "dummy-openai", "OPENAI_BASE_URL": server.openai_url},
        "google": {"GEMINI_API_KEY": "dummy-google", "GOOGLE_GEMINI_BASE_URL": server.url},
        "server": {},
    }


@pytest.fixture
def served(repo, environment, server, variables):
    """Builds a driver whose agent talks to the scripted server in one provider's format.

    Its commands run uncontained, since opening a sandbox would take most of such a test's time.
    """

    def build(provider, answers=(), *, resume=None, extra=None, attended=True, **options):
        workspace = Workspace.find(repo, environment | variables[provider] | (extra or {}))
        options.setdefault("sandbox", False)
        if provider == "server":
            options.setdefault("base_url", server.openai_url)
        return Driver(
            Session(workspace, Options(agent="builtin", **options), resume=resume, attended=attended), answers
        )

    return build


@pytest.fixture
def scripted(workspace):
    """Builds a driver whose model is a script in this process."""

    def build(script, answers=(), *, resume=None, preflight=None, **options):
        script = with_preflight(script, preflight)
        return Driver(Session(workspace, Options(agent="builtin", **options), resume=resume, script=script), answers)

    return build
