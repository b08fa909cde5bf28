"""Pi, as the supervisor sees it."""

import asyncio
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module
from typing import TYPE_CHECKING

from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.controls import Image, Offer
from sentinel_tui.agents.efforts import check_effort
from sentinel_tui.agents.pi.link import conversation_id, saved_conversation
from sentinel_tui.agents.protocol import AgentError, Host, Setup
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
        conversation = conversation_id(setup)
        self._main = Worker(setup, self._host, await asyncio.to_thread(workspace_text, setup))
        model = ["--model", setup.model] if setup.model else []
        version = await self._main.start(["--session-id", conversation, *model])
        if warning := AGENTS["pi"].version_warning(version):
            self._host.notify(warning)
        if setup.effort:
            await self.set_effort(setup.effort)
        self._host.save_conversation(saved_conversation(conversation))
        return str(self._main.replies.model["id"])

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[Image] = ()) -> None:
        if images and "image" not in self._main.replies.model.get("input", ()):
            self._host.notify("Pi says that this model takes no images, so it gets only the text.")
        await self._main.turn(text, notes, images)

    async def steer(self, text: str) -> None:
        await self._main.messages.deliver(text)

    async def models(self) -> Sequence[Offer]:
        models = (await self._main.link.quick_request("get_available_models"))["models"]
        return [Offer(f"{model['provider']}/{model['id']}", model.get("name") or "") for model in models]

    async def set_model(self, name: str) -> str:
        """The provider may be left out where only one offers that model."""
        offered = [each.name for each in await self.models()]
        wanted = [name] if name in offered else [full for full in offered if full.partition("/")[2] == name]
        if len(wanted) != 1:
            nearest = ", ".join(get_close_matches(name, offered, cutoff=0))
            raise AgentError(f"{name!r} does not name one model that Pi can use.", f"The nearest are: {nearest}.")
        provider, _, model = wanted[0].partition("/")
        self._main.replies.model = await self._main.link.quick_request("set_model", provider=provider, modelId=model)
        return model

    async def efforts(self) -> Sequence[str]:
        return list((await self._main.link.quick_request("get_available_thinking_levels"))["levels"])

    async def set_effort(self, level: str) -> None:
        # Pi itself would take the nearest level, and not say so.
        check_effort(level, await self.efforts(), self._main.replies.model["id"])
        await self._main.link.quick_request("set_thinking_level", level=level)

    async def compact(self, instructions: str = "") -> None:
        await self._main.compact(instructions)

    async def commands(self) -> Sequence[Offer]:
        """Prompt templates and skills. The only extension is Sentinel's."""
        known = (await self._main.link.quick_request("get_commands"))["commands"]
        return [Offer(each["name"], each.get("description") or "") for each in known if each["source"] != "extension"]

    async def complete(self, system: str, text: str) -> str:
        return await self._main.complete(system, text)

    async def close(self) -> None:
        if hasattr(self, "_main"):
            await self._main.close()
