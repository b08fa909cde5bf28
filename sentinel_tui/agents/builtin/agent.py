"""The built-in agent, as the supervisor sees it. Importing this loads no model library."""

import asyncio
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sentinel_tui.agents.controls import Image, Offer
from sentinel_tui.agents.efforts import check_effort
from sentinel_tui.agents.protocol import MAX_ANSWER, PREFLIGHT, AgentError, Host, Setup
from sentinel_tui.agents.skills import Skill, own_skills
from sentinel_tui.agents.toolbox.prompts import workspace_text
from sentinel_tui.agents.waiting_messages import WaitingMessages

if TYPE_CHECKING:
    from sentinel_tui.agents.builtin.loop import ToolLoop
    from sentinel_tui.agents.toolbox.main_tools import MainTools


class BuiltinAgent:
    """The Agent protocol for the tool loop that runs inside Sentinel."""

    _main_tools: "MainTools"
    _workspace: str

    def __init__(self, setup: Setup, host: Host) -> None:
        self._setup = setup
        self._host = host
        self._loop: ToolLoop | None = None
        self._is_in_turn = False
        self._messages = WaitingMessages(lambda: self._is_in_turn)

    async def start(self) -> str:
        # The model library takes about a second to import, which would freeze the screen.
        await asyncio.to_thread(import_module, "sentinel_tui.agents.builtin.loop")
        from sentinel_tui.agents.toolbox.main_tools import MainTools

        self._main_tools = MainTools(self._host)
        self._workspace = await asyncio.to_thread(workspace_text, self._setup)
        loop = self._loop = await self._open_loop(self._setup)
        if self._setup.conversation and not loop.conversation.load(self._setup.conversation):
            self._host.notify("The saved conversation cannot be read, so the model starts without it.")
        if self._setup.effort:
            await self.set_effort(self._setup.effort)
        return loop.client.name

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[Image] = ()) -> None:
        if text.startswith("/") and (skill := (await self._skills()).get(text.split()[0][1:])):
            text = f"{text}\n\n{skill.text()}"
        self._is_in_turn = True
        try:
            await self._running().turn(text, notes, images)
        finally:
            self._is_in_turn = False
            self._messages.turn_ended()

    async def commands(self) -> Sequence[Offer]:
        return [Offer(name, skill.document.line("description")) for name, skill in (await self._skills()).items()]

    async def steer(self, text: str) -> None:
        await self._messages.deliver(text)

    async def compact(self, instructions: str = "") -> None:
        await self._running().compact_now(instructions)

    async def models(self) -> Sequence[Offer]:
        from sentinel_tui.agents.builtin.endpoint import default_models

        client = self._running().client
        names = await client.served_models() if self._setup.base_url else default_models(self._setup.environment)
        return [Offer(name) for name in dict.fromkeys([client.name, *names])]

    async def set_model(self, name: str) -> str:
        old = self._running()
        new = self._loop = await self._open_loop(replace(self._setup, model=name))
        new.conversation.load(old.conversation.dump())
        if old.client.effort in new.client.efforts:
            new.client.effort = old.client.effort
        new.save()
        await old.client.close()
        return new.client.name

    async def efforts(self) -> Sequence[str]:
        return self._running().client.efforts

    async def set_effort(self, level: str) -> None:
        client = self._running().client
        check_effort(level, client.efforts, client.name)
        client.effort = level

    async def complete(self, system: str, text: str) -> str:
        return await self._running().client.ask(system, text, principal=PREFLIGHT, output_tokens=MAX_ANSWER)

    async def close(self) -> None:
        loop, self._loop = self._loop, None
        if loop:
            await self._main_tools.close()
            await loop.client.close()

    async def _skills(self) -> dict[str, Skill]:
        """The person's own, each of which is also a command."""
        skills: list[Skill] = await asyncio.to_thread(list, own_skills(self._setup.home))
        return {skill.name: skill for skill in reversed(skills) if skill.is_for_person}

    async def _open_loop(self, setup: Setup) -> "ToolLoop":
        from sentinel_tui.agents.builtin.client import ModelClient
        from sentinel_tui.agents.builtin.loop import ToolLoop

        client = await ModelClient.open(setup, self._host)
        return ToolLoop(client, setup, self._host, self._workspace, self._messages, self._main_tools)

    def _running(self) -> "ToolLoop":
        if self._loop is None:
            raise AgentError("The built-in agent is not running.", "Send the prompt again to start it.")
        return self._loop
