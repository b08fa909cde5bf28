"""A request that is interrupted midway is still billed, so it is counted. Only the model is scripted."""

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.session.events import Streamed
from tests.agents.rigs.base import lacking, rig_for
from tests.agents.test_conformance import endings, script, session
from tests.support.model_server import Hang, ModelServer

pytestmark = pytest.mark.third_party


@pytest.mark.parametrize("name", ["codex", "gemini", "opencode"])
async def test_an_interrupted_request_is_estimated(name, repo, environment):
    with ModelServer() as server:
        rig = rig_for(name, repo, environment, server)
        if missing := rig.kind.missing(environment):
            lacking(missing)
        async with session(rig) as driver:
            script(rig, Hang(Reply("Thinking it over at some length. " * 10)))
            driver.session.send("go")
            await driver.until(Streamed)
            driver.session.interrupt()
            await driver.session.idle()
            usage = driver.session.meter().usage
    assert endings(driver) == ["interrupted"]
    assert usage.input > 0
    assert usage.output > 0
