import pytest

from sentinel_tui.agents import child
from sentinel_tui.agents.child import Child


async def test_an_agent_that_has_lost_its_mark_is_still_ended(tmp_path, environment, monkeypatch):
    monkeypatch.setattr(child, "EXIT_SECONDS", 0.01)
    agent = await Child.start("Agent", ["env", "-i", "/bin/sh", "-c", "echo {}; exec sleep 600"], tmp_path, environment)
    await anext(agent.messages())
    await agent.close()
    assert await agent.process.wait() == -9


async def test_a_message_past_the_limit_is_refused(tmp_path, environment, monkeypatch):
    monkeypatch.setattr(child, "MAX_LINE", 100)
    agent = await Child.start("Agent", ["echo", "x" * 200], tmp_path, environment)
    with pytest.raises(child.AgentError, match="longer than"):
        await anext(agent.messages())
    await agent.close()
