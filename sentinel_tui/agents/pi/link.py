"""One Pi process: commands to it, events from it, and the extension's questions."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Child, Message
from sentinel_tui.agents.protocol import AgentError, Setup
from sentinel_tui.agents.rpc import Requests
from sentinel_tui.agents.tasks import TaskSet

TITLE = "Pi"
COMPLETE_COMMAND = "sentinel-complete"
ANSWER_SECONDS = 60
EXTENSION = Path(__file__).with_name("extension.ts")
ONLY_SENTINEL = ("--offline", "--no-extensions", "--no-approve")
_HELD = ("--mode", "rpc", *ONLY_SENTINEL, "--extension", str(EXTENSION))

OnEvent = Callable[[Message], None]
OnQuestion = Callable[[str, Message], Coroutine[Any, Any, Message]]
OnFault = Callable[[AgentError], None]


def own_folder(environment: Mapping[str, str]) -> Path:
    """Pi runs here. Started in a repository, it reads some settings and renames folders even when told not to trust."""
    folder = Path(environment.get("HOME") or Path.home()) / ".pi" / "sentinel"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise AgentError(f"Cannot make {folder} for Pi's conversations: {error.strerror}.") from error
    return folder


def conversation_id(setup: Setup) -> str:
    """That of the resumed conversation, or a new one."""
    return json.loads(setup.conversation or b"{}").get("session_id") or str(uuid4())


def saved_conversation(conversation: str) -> bytes:
    return json.dumps({"session_id": conversation}).encode()


class Link:
    """Sends commands to Pi, and hands its events and questions to the callbacks."""

    def __init__(self, on_event: OnEvent, on_question: OnQuestion, on_fault: OnFault) -> None:
        self._on_event, self._on_question, self._on_fault = on_event, on_question, on_fault
        self._child: Child | None = None
        self._reader: asyncio.Task[None] | None = None
        self._requests = Requests(self._send)
        self._turn_questions = TaskSet()
        self._other_questions = TaskSet()

    async def open(self, setup: Setup, arguments: Sequence[str], tools: Sequence[Message]) -> str:
        """Returns Pi's version, once the extension has shown that it is loaded."""
        folder, names = own_folder(setup.environment), ",".join(tool["name"] for tool in tools)
        command = [*setup.command, *_HELD, "--tools", names, "--session-dir", str(folder), *arguments]
        environment = {**setup.environment, "SENTINEL_PI_TOOLS": json.dumps(tools)}
        self._child = await Child.start(TITLE, command, folder, environment)
        self._reader = asyncio.create_task(self._read(self._child))
        for known in (await self.quick_request("get_commands"))["commands"]:
            if known["name"] == COMPLETE_COMMAND and known["source"] == "extension":
                return str(known.get("description"))
        raise AgentError("Pi did not load Sentinel's extension, so it was not started.", "Update Pi, then try again.")

    async def request(self, kind: str, **fields: Any) -> Message:
        response = await self._requests.ask({"type": kind, **fields})
        if not response["success"]:
            raise AgentError(f"Pi could not go on: {response.get('error')}")
        return response.get("data") or {}

    async def quick_request(self, kind: str, **fields: Any) -> Message:
        """A request that Pi answers at once unless it hangs."""
        try:
            return await asyncio.wait_for(self.request(kind, **fields), ANSWER_SECONDS)
        except TimeoutError:
            raise turn_errors.hung(TITLE) from None

    async def complete(self, question: Message) -> None:
        """Returns once the extension has reported the model's answer."""
        await self.request("prompt", message=f"/{COMPLETE_COMMAND} {json.dumps(question)}")

    async def drop_turn_questions(self) -> None:
        """Stops running the turn's tool calls, and waiting on its budget."""
        await self._turn_questions.cancel_and_wait()

    def kill(self, fault: AgentError) -> None:
        self._requests.close(fault)
        if self._child:
            self._child.kill()

    async def close(self) -> None:
        self._requests.close(turn_errors.closed(TITLE))
        if self._reader:
            self._reader.cancel()
        await self.drop_turn_questions()
        await self._other_questions.cancel_and_wait()
        if self._child:
            await self._child.close()

    def _send(self, message: Message) -> None:
        assert self._child
        self._child.send(message)

    async def _read(self, child: Child) -> None:
        try:
            async for message in child.messages():
                match message:
                    case {"type": "response"}:
                        self._requests.deliver(message)
                    case {"type": "extension_ui_request", "method": "input", "title": title}:
                        topic = title.removeprefix("sentinel:")
                        self._questions_about(topic).start(self._answer(topic, message))
                    case _:
                        self._on_event(message)
        except Exception as error:
            self._on_fault(turn_errors.unreadable(TITLE, error))

    def _questions_about(self, topic: str) -> TaskSet:
        return self._turn_questions if topic in ("call", "request") else self._other_questions

    async def _answer(self, topic: str, question: Message) -> None:
        answer: Message = {"cancelled": True}
        try:
            answer = {"value": json.dumps(await self._on_question(topic, json.loads(question["placeholder"])))}
        except Exception as error:
            self._on_fault(turn_errors.unreadable(TITLE, error))
        finally:
            self._send({"type": "extension_ui_response", "id": question["id"], **answer})
