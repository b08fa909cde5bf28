"""A loop waits out a fault only if the adapter marks it. Only the model is scripted."""

import pytest

from sentinel_tui.agents.codex.agent import CodexAgent
from sentinel_tui.agents.opencode.agent import OpenCodeAgent
from sentinel_tui.agents.protocol import AgentError
from tests.agents.rigs.base import lacking, rig_for
from tests.agents.test_conformance import session
from tests.support.model_server import ModelServer, Status

pytestmark = pytest.mark.third_party


@pytest.mark.parametrize(("name", "adapter"), [("codex", CodexAgent), ("opencode", OpenCodeAgent)])
async def test_a_rate_limit_may_pass_and_a_refused_request_will_not(name, adapter, repo, environment, monkeypatch):
    marks, prompt = [], adapter.prompt

    async def watched(*arguments):
        try:
            await prompt(*arguments)
        except AgentError as error:
            marks.append(error.transient)
            raise

    monkeypatch.setattr(adapter, "prompt", watched)
    with ModelServer() as server:
        rig = rig_for(name, repo, environment, server)
        if missing := rig.kind.missing(environment):
            lacking(missing)
        async with session(rig) as driver:
            for status in (Status(429, retry_after=0.01), Status(400)):
                server.script = lambda request, status=status: status
                await driver.turn("go")
    assert marks == [True, False]
