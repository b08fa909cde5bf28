"""One Pi process: commands to it, events from it, and the extension's questions."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from sentinel_tui.agents.child import CARRY_ON, Child, Message, hung
from sentinel_tui.agents.protocol import AgentError, Setup

T = TypeVar("T")

TITLE = "Pi"
CONSULT = "sentinel-consult"
ANSWER_SECONDS = 60
EXTENSION = Path(__file__).with_name("extension.ts")
_HELD = ("--mode", "rpc", "--offline", "--no-extensions", "--no-approve", "--extension", str(EXTENSION))


def own_folder(environment: Mapping[str, str]) -> Path:
    """Pi runs here. Started in a repository, it reads some settings and renames folders even when told not to trust."""
    folder = Path(environment.get("HOME") or Path.home()) / ".pi" / "sentinel"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise AgentError(f"Cannot make {folder} for Pi's conversations: {error.strerror}.") from error
    return folder


class Link:
    def __init__(
        self,
        on_event: Callable[[Message], None],
        on_question: Callable[[str, Message], Awaitable[Message]],
        on_fault: Callable[[AgentError], None],
    ) -> None:
        self._on_event, self._on_question, self._on_fault = on_event, on_question, on_fault
        self._child: Child | None = None
        self._reader: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._responses: dict[str, asyncio.Future[Message]] = {}
        self._answering: dict[asyncio.Task[None], str] = {}
        self._fault: asyncio.Future[AgentError] = asyncio.get_running_loop().create_future()

    async def open(self, setup: Setup, arguments: Sequence[str], tools: Sequence[Message]) -> str:
        """Returns Pi's version, once the extension has shown that it is loaded."""
        folder, names = own_folder(setup.environment), ",".join(tool["name"] for tool in tools)
        command = [*setup.command, *_HELD, "--tools", names, "--session-dir", str(folder), *arguments]
        environment = {**setup.environment, "SENTINEL_PI_TOOLS": json.dumps(tools)}
        self._child = await Child.start(TITLE, command, folder, environment)
        self._reader = asyncio.create_task(self._read(self._child))
        for known in (await self.promptly(self.request("get_commands")))["commands"]:
            if known["name"] == CONSULT and known["source"] == "extension":
                return str(known.get("description"))
        raise AgentError("Pi did not load Sentinel's extension, so it was not started. Update Pi, then try again.")

    async def request(self, kind: str, **fields: Any) -> Message:
        assert self._child
        key = uuid4().hex
        answered = self._responses[key] = asyncio.get_running_loop().create_future()
        try:
            self._child.send({"id": key, "type": kind, **fields})
            response = await self.wait(answered)
        finally:
            del self._responses[key]
        if not response["success"]:
            raise AgentError(f"Pi could not go on: {response.get('error')}")
        return response.get("data") or {}

    async def wait(self, future: "asyncio.Future[T]") -> T:
        """Raises the fault instead, if there is one. Cancelling leaves `future` as it is."""
        either: list[asyncio.Future[Any]] = [future, self._fault]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._fault.done():
            raise self._fault.result()
        return future.result()

    async def promptly(self, work: Awaitable[T]) -> T:
        try:
            return await asyncio.wait_for(work, ANSWER_SECONDS)
        except TimeoutError:
            self.fail(hung(TITLE))
            raise hung(TITLE) from None

    async def drop(self, *topics: str) -> None:
        """Stops working on the questions with these topics, or on all."""
        tasks = [task for task, topic in self._answering.items() if not topics or topic in topics]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def fail(self, fault: AgentError) -> None:
        if not self._fault.done():
            self._fault.set_result(fault)
            self._closing = asyncio.create_task(self._shut_down())
            self._on_fault(fault)

    async def close(self) -> None:
        if not self._fault.done():
            self._fault.set_result(AgentError(f"Pi was closed. {CARRY_ON}"))
        self._closing = self._closing or asyncio.create_task(self._shut_down())
        await asyncio.shield(self._closing)

    async def _shut_down(self) -> None:
        if self._reader:
            self._reader.cancel()
        await self.drop()
        if self._child:
            await self._child.close()

    async def _read(self, child: Child) -> None:
        try:
            async for message in child.messages():
                match message:
                    case {"type": "response", "id": key} if key in self._responses:
                        self._responses[key].set_result(message)
                    case {"type": "extension_ui_request", "method": "input", "title": title}:
                        topic = title.removeprefix("sentinel:")
                        task = asyncio.create_task(self._answer(child, topic, message))
                        self._answering[task] = topic
                        task.add_done_callback(self._answering.pop)
                    case _:
                        self._on_event(message)
        except Exception as error:
            self.fail(_as_fault(error))

    async def _answer(self, child: Child, topic: str, question: Message) -> None:
        answer: Message = {"cancelled": True}
        try:
            answer = {"value": json.dumps(await self._on_question(topic, json.loads(question["placeholder"])))}
        except Exception as error:
            self.fail(_as_fault(error))
        finally:
            child.send({"type": "extension_ui_response", "id": question["id"], **answer})


def _as_fault(error: Exception) -> AgentError:
    if isinstance(error, AgentError):
        return error
    return AgentError(f"Sentinel could not follow Pi, so it ended it ({error!r}). {CARRY_ON}")
