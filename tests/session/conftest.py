import pytest

from sentinel_tui.session.options import Options
from sentinel_tui.session.supervisor import Session
from tests.support.driver import Driver
from tests.support.model_server import replies


@pytest.fixture
def drive(workspace):
    """Builds a driver whose model gives these scripted replies in order."""

    def build(*scripted, answers=(), resume=None, **options):
        session = Session(workspace, Options(agent="builtin", **options), resume=resume, script=replies(*scripted))
        return Driver(session, answers)

    return build
