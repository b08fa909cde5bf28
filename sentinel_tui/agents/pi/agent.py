"""Pi, as the supervisor sees it."""

import asyncio
import json
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING
from uuid import uuid4

from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.protocol import Host, Setup
from sentinel_tui.agents.toolbox.prompts import workspace_text

if TYPE_CHECKING:
    from sentinel_tui.agents.pi.worker import Worker


class PiAgent:
    """The Agent protocol for Pi."""

    _main: "Worker"

    def __init__(self, setup: Setup, host: Host) -> None:
        self._setup = setup
        self._host = host

    async def start(self) -> str:
        # The tools are slow to import, which would freeze the screen.
        await asyncio.to_thread(import_module, "sentinel_tui.agents.pi.worker")
        from sentinel_tui.agents.pi.worker import Worker

        setup = self._setup
        conversation = json.loads(setup.conversation or b"{}").get("session_id") or str(uuid4())
        self._main = Worker(setup, self._host, await asyncio.to_thread(workspace_text, setup))
        model = ["--model", setup.model] if setup.model else []
        version = await self._main.start(["--session-id", conversation, *model])
        if warning := AGENTS["pi"].outdated(version):
            self._host.notify(warning)
        self._host.save_conversation(json.dumps({"session_id": conversation}).encode())
        return self._main.replies.model

    async def prompt(self, text: str, notes: Sequence[str] = ()) -> None:
        await self._main.turn(text, notes)

    async def complete(self, system: str, text: str) -> str:
        return await self._main.complete(system, text)

    async def close(self) -> None:
        if hasattr(self, "_main"):
            await self._main.close()
