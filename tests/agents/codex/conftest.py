import pytest

from tests.agents.rigs.base import lacking, rig_for
from tests.support.model_server import ModelServer


@pytest.fixture
def rig(repo, environment):
    with ModelServer() as server:
        rig = rig_for("codex", repo, environment, server)
        if missing := rig.kind.missing(environment):
            lacking(missing)
        rig.is_chore = lambda request: False
        yield rig
