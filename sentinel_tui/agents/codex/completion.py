"""One question to Codex's model, with no tools. It takes a process of its own, since the model catalog grants tools."""

import asyncio
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from sentinel_tui.agents.child import Child, Message
from sentinel_tui.agents.codex import settings
from sentinel_tui.agents.codex.link import UNSUPPORTED, Link
from sentinel_tui.agents.codex.thread import Thread
from sentinel_tui.agents.protocol import PREFLIGHT, AgentError, Host, Setup

_NO_TOOLS: Message = {
    "apply_patch_tool_type": None,
    "tool_mode": None,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}


class Completion:
    """One `Agent.complete` request."""

    _link: Link

    def __init__(self, setup: Setup, host: Host, model: str, config: Message) -> None:
        self._setup = setup
        self._host = host
        self._model = model
        self._config = config
        self._thread: Thread | None = None

    async def answer(self, system: str, text: str) -> str:
        with TemporaryDirectory(prefix="sentinel-") as name:
            folder = Path(name)
            await self._write_catalog(folder / "models.json")
            command = settings.completion_command(folder / "models.json")
            self._link = Link(
                await Child.start("Codex", command, folder, self._setup.environment), self._read, self._end
            )
            try:
                await self._link.greet()
                opened = await self._link.request(
                    "thread/start",
                    **settings.SUPERVISED,
                    model=self._model,
                    sandbox="read-only",
                    environments=[],
                    ephemeral=True,
                    experimentalRawEvents=True,
                    baseInstructions=system,
                    config={
                        "mcp_servers": {name: {"enabled": False} for name in self._config.get("mcp_servers") or {}}
                    },
                )
                thread = self._thread = Thread(self._host, PREFLIGHT, opened)
                await thread.run(self._link, text)
            finally:
                if self._thread and not self._thread.idle.is_set():
                    self._thread.end(None)
                await self._link.close()
        if thread.problem:
            raise thread.problem
        return thread.answer

    async def _write_catalog(self, path: Path) -> None:
        command = [settings.program(), "debug", "models", "--bundled"]
        lister = await Child.start("Codex", command, path.parent, self._setup.environment)
        try:
            models = json.loads(await lister.stdout.read())["models"]
        except ValueError:
            raise await lister.ended() from None
        finally:
            await lister.close()
        await asyncio.to_thread(path.write_text, json.dumps({"models": [model | _NO_TOOLS for model in models]}))

    def _read(self, message: Message) -> None:
        if "id" in message:
            self._link.child.send({"id": message["id"], **UNSUPPORTED})
        elif self._thread:
            self._thread.read(message["method"], message.get("params") or {})

    def _end(self, fault: AgentError) -> None:
        if self._thread:
            self._thread.end(fault)
