import pytest

from sentinel_tui.agents.catalog import AGENTS
from tests.agents.test_conformance import ready_rig

NATIVE = [name for name, kind in AGENTS.items() if kind.native]


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.third_party) for name in NATIVE])
def rig(request, repo, environment):
    """With it, `session` of the conformance suite runs `sentinel --native` on a pseudo-terminal."""
    with ready_rig(request.param, repo, environment) as rig:
        rig.use_own_screen()
        yield rig
