"""The built-in agent, as the supervisor sees it. Importing this loads no model library."""

import asyncio
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from sentinel_tui.agents.protocol import MAX_ANSWER, PREFLIGHT, AgentError, Host, Setup
from sentinel_tui.agents.toolbox.prompts import workspace_text

if TYPE_CHECKING:
    from sentinel_tui.agents.builtin.loop import ToolLoop


class BuiltinAgent:
    """The Agent protocol for the tool loop that runs inside Sentinel."""

    def __init__(self, setup: Setup, host: Host) -> None:
        self._setup = setup
        self._host = host
        self._loop: ToolLoop | None = None

    async def start(self) -> str:
        # The model library takes about a second to import, which would freeze the screen.
        await asyncio.to_thread(import_module, "sentinel_tui.agents.builtin.loop")
        from sentinel_tui.agents.builtin.client import ModelClient
        from sentinel_tui.agents.builtin.loop import ToolLoop

        workspace = await asyncio.to_thread(workspace_text, self._setup)
        client = await ModelClient.open(self._setup, self._host)
        self._loop = ToolLoop(client, self._setup, self._host, workspace)
        if self._setup.conversation and not self._loop.conversation.load(self._setup.conversation):
            self._host.notify("The saved conversation cannot be read, so the model starts without it.")
        return client.name

    async def prompt(self, text: str, notes: Sequence[str] = ()) -> None:
        await self._running().turn(text, notes)

    async def complete(self, system: str, text: str) -> str:
        return await self._running().client.ask(system, text, principal=PREFLIGHT, output_tokens=MAX_ANSWER)

    async def close(self) -> None:
        loop, self._loop = self._loop, None
        if loop:
            await loop.client.close()

    def _running(self) -> "ToolLoop":
        if self._loop is None:
            raise AgentError("The built-in agent is not running.", "Send the prompt again to start it.")
        return self._loop
