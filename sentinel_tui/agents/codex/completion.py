"""One question to Codex's model, with no tools. It takes a process of its own, since the model catalog grants tools."""

import asyncio
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from sentinel_tui.agents.child import Child, Message
from sentinel_tui.agents.codex import settings
from sentinel_tui.agents.codex.inputs import text_input
from sentinel_tui.agents.codex.link import UNSUPPORTED, Link
from sentinel_tui.agents.codex.model_requests import ModelRequests
from sentinel_tui.agents.codex.plan import Plan
from sentinel_tui.agents.codex.relay import TOKEN, Relay
from sentinel_tui.agents.codex.thread import Thread
from sentinel_tui.agents.codex.transcript import Transcript
from sentinel_tui.agents.protocol import PREFLIGHT, AgentError, BudgetReached, Host, Setup

_CONTEXT_TOKENS = 1_000
"""For what Codex adds to the question."""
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
    _requests: ModelRequests

    def __init__(self, setup: Setup, host: Host, model: str, config: Message, plan: Plan) -> None:
        self._setup = setup
        self._host = host
        self._model = model
        self._config = config
        self._plan = plan
        self._thread: Thread | None = None
        self._is_at_limit = False

    async def answer(self, system: str, text: str) -> str:
        question_bytes = len((system + text).encode(errors="replace"))
        self._requests = ModelRequests(
            self._host,
            PREFLIGHT,
            Transcript(counted_tokens=_CONTEXT_TOKENS, added_bytes=question_bytes),
            is_stopped=lambda: self._thread is None or self._thread.idle.is_set(),
            on_limit=self._stop_at_limit,
            on_fault=self._end,
        )
        relay = Relay(self._requests.answer, self._host.redact)
        try:
            with TemporaryDirectory(prefix="sentinel-") as folder:
                thread = await self._ask(Path(folder), relay, system, text)
        finally:
            await relay.close()
            self._requests.charge_unfinished()
        if self._is_at_limit:
            raise BudgetReached
        if thread.problem:
            raise thread.problem
        return thread.answer

    async def _ask(self, folder: Path, relay: Relay, system: str, text: str) -> Thread:
        await self._write_catalog(folder / "models.json")
        command = settings.completion_command(folder / "models.json", await relay.open_for_requests())
        environment = {**self._setup.environment, **settings.NO_STARTUP_FILES, TOKEN: relay.token}
        self._link = Link(await Child.start("Codex", command, folder, environment), self._read, self._end)
        try:
            await self._link.greet()
            hooks = await self._link.request("hooks/list", cwds=[str(folder)])
            opened = await self._link.request(
                "thread/start",
                **settings.SUPERVISED,
                model=self._model,
                sandbox="read-only",
                environments=[],
                ephemeral=True,
                baseInstructions=system,
                config=settings.completion_config(hooks, self._config),
            )
            thread = self._thread = Thread(self._host, PREFLIGHT, opened, self._plan)
            await thread.run(self._link, [text_input(text)])
            return thread
        finally:
            if self._thread and not self._thread.idle.is_set():
                self._end(None)
            await self._link.close()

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
            method, params = message["method"], message.get("params") or {}
            self._requests.read(method, params)
            self._thread.read(method, params)

    def _stop_at_limit(self) -> None:
        self._is_at_limit = True
        self._end(None)

    def _end(self, fault: AgentError | None) -> None:
        self._link.child.kill()
        if self._thread and not self._thread.idle.is_set():
            self._thread.end(fault)
