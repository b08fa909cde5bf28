import asyncio

import pytest

from sentinel_tui.agents.acp.link import Link
from sentinel_tui.agents.protocol import AgentError


class Failing:
    """A scripted agent that answers with one error."""

    title = "Agent"

    def __init__(self, error):
        self.error, self.asked = error, asyncio.Queue()
        self.send = self.asked.put_nowait

    async def messages(self):
        while True:
            yield {"jsonrpc": "2.0", "id": (await self.asked.get())["id"], "error": self.error}


@pytest.mark.parametrize(
    ("code", "words", "transient"),
    [
        (500, "fetch failed", True),
        (429, "Slow down", True),
        (-32603, "Internal error: Overloaded", True),
        (-32603, "Internal error: no such key", False),
        (403, "This model is unavailable to you", False),
    ],
)
async def test_a_fault_is_named_and_marked_if_it_may_pass(code, words, transient):
    link = Link(Failing({"code": code, "message": words}), None, None, None)
    with pytest.raises(AgentError, match=words) as raised:
        await link.request("session/prompt", {})
    await link.disconnect()
    assert raised.value.transient is transient
