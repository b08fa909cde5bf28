"""An ACP agent's process and its turns. A subclass says how its calls are held."""

import asyncio
import json
from collections.abc import Coroutine, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.acp import handshake
from sentinel_tui.agents.acp.options import SessionOptions
from sentinel_tui.agents.acp.replies import Replies
from sentinel_tui.agents.acp.todos import read_todos
from sentinel_tui.agents.child import Child, Message
from sentinel_tui.agents.controls import Image, Offer
from sentinel_tui.agents.open_calls import OpenCalls, unjudged_call
from sentinel_tui.agents.protocol import PREFLIGHT, AgentError, ConversationError, Host, Setup
from sentinel_tui.agents.system_prompt import SUPERVISION
from sentinel_tui.agents.tasks import TaskSet
from sentinel_tui.agents.turn import TurnMachine
from sentinel_tui.policy.calls import MAIN

if TYPE_CHECKING:
    from sentinel_tui.agents.acp.link import Link

START_SECONDS = 90
CANCEL_SECONDS = 15
NO_TOOLS = "There are no tools here."
CANCELLED = {"outcome": {"outcome": "cancelled"}}


class AcpBase:
    """The Agent protocol over ACP. Subclasses override the public methods before `start`."""

    link: "Link"
    options: SessionOptions

    def __init__(self, setup: Setup, host: Host) -> None:
        self.setup, self.host = setup, host
        title = self.title = self.display_name()
        self.calls = OpenCalls(host)
        self.replies = Replies(host)
        self.principal, self.system = MAIN, ""
        """PREFLIGHT and its instructions, in the second process that `complete` starts."""
        self.model = setup.model or ""
        self.session_id = ""
        self.notes: list[str] = []
        """For the model, with the next prompt."""
        self.images: list[Image] = []
        """To go with the next prompt."""
        self.own_commands: list[Offer] = []
        self.turns = TurnMachine(title, host, interrupt=self._interrupt, kill=self._kill, shut_down=self.shut_down)
        self._child: Child | None = None
        self._questions = TaskSet()
        self._takes_images = False

    def display_name(self) -> str:
        return Path(self.setup.command[0]).name

    def command(self) -> Sequence[str]:
        return self.setup.command

    def environment(self) -> Mapping[str, str]:
        return self.setup.environment

    async def opened(self, about: Message, session: Message) -> None:
        """Gets the responses to `initialize` and to opening the session. Raise AgentError to refuse the agent."""

    def briefing(self) -> str:
        """Goes before a conversation's first prompt. Runs off the event loop."""
        return self.system or f"You work under a supervisor named Sentinel.\n{SUPERVISION}"

    async def asked(self, params: Message) -> Message:
        """Answers a permission request."""
        await self.refuse_request(params, f"{self.title} asked to run a call that Sentinel had not judged.")
        return CANCELLED

    async def refuse_request(self, params: Message, reason: str) -> None:
        """Reports a permission request, which may be malformed, that is refused without being judged."""
        details = params.get("toolCall")
        if not isinstance(details, dict):
            details = {}
        tool = details.get("title") or details.get("kind")
        call = unjudged_call(self.principal, tool, details.get("rawInput"), str(self.setup.cwd))
        await self.host.refuse(call, reason)

    def updated(self, update: Message) -> None:
        match update:
            case {"sessionUpdate": "agent_message_chunk" | "agent_thought_chunk" as kind, "content": {"text": text}}:
                self.replies.add(text, thinking=kind == "agent_thought_chunk")
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                self.replies.flush()
            case {"sessionUpdate": "usage_update", "used": int(used)} if self.principal == MAIN:
                self.host.note_context(used, int(update.get("size") or 0) or None)
            case {"sessionUpdate": "plan", "entries": list(entries)} if self.principal == MAIN:
                self.host.note_todos(read_todos(entries))

    def content(self, text: str) -> list[Message]:
        """The blocks of a prompt. It uses up the notes and the images that wait."""
        parts, self.notes = [*self.notes, text], []
        return [{"type": "text", "text": "\n\n".join(parts)}, *self.take_images()]

    def take_images(self) -> list[Message]:
        images, self.images = self.images, []
        return [image.content_block() for image in images]

    async def converse(self, text: str) -> None:
        """One prompt and its response. Raises AgentError where the turn failed."""
        if not self.turns.is_running:
            return
        self.replies.has_spoken = False
        params = {"sessionId": self.session_id, "prompt": self.content(text)}
        try:
            response = await self.link.request("session/prompt", params)
        finally:
            await self.clean_up_turn()
        if self.turns.is_running:
            self.turn_ended(response.get("stopReason"))

    def turn_ended(self, reason: object) -> None:
        if reason == "refusal":
            raise turn_errors.declined(self.title, "it gave no reason")
        if reason == "max_turn_requests":
            raise ConversationError(
                f"{self.title} stopped at its limit on requests, or found itself in a loop.", "Say what to do."
            )
        if reason == "max_tokens":
            self.host.notify(turn_errors.CUT_OFF)
        elif reason != "end_turn":
            self.host.notify(f"{self.title} ended its turn early ({reason}).")
        elif self.principal == MAIN and not self.replies.has_spoken:
            self.host.notify(turn_errors.EMPTY)

    async def clean_up_turn(self) -> None:
        """Closes what a turn left open."""
        self.replies.flush()
        await self._questions.cancel_and_wait()
        self.calls.abandon()
        await self.calls.checkpointed()

    async def start(self) -> str:
        # The library is slow to import, which would freeze the screen.
        module = await asyncio.to_thread(import_module, "sentinel_tui.agents.acp.link")
        self._child = await Child.start(self.title, self.command(), self.setup.cwd, self.environment())
        self.link = module.Link(self._child, self._updated, self.asked, self.turns.fail)
        earlier = json.loads(self.setup.conversation or b"{}").get("session_id")
        try:
            async with asyncio.timeout(START_SECONDS):
                about = await handshake.greet(self.link)
                session = await handshake.open_session(self.link, about, str(self.setup.cwd), earlier)
                self.options = SessionOptions(self.link, session)
                self._takes_images = handshake.takes_images(about)
                await self.opened(about, session)
                if self.setup.effort and self.principal == MAIN:
                    await self.set_effort(self.setup.effort)
        except TimeoutError as error:
            raise AgentError(f"{self.title} did not answer.", handshake.NOT_ACP) from error
        except (LookupError, TypeError, AttributeError) as error:
            raise turn_errors.unreadable(self.title, error) from error
        self.session_id = session["sessionId"]
        if not session.get(handshake.LOADED):
            self.notes += filter(None, [await asyncio.to_thread(self.briefing)])
            if earlier:
                self.host.notify(f"{self.title} cannot load this session's conversation, so it starts a new one.")
        self.turns.ready(is_main=self.principal == MAIN)
        return self.model

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[Image] = ()) -> None:
        self.notes += notes
        if self._takes_images:
            self.images = list(images)
        elif images:
            self.host.notify(f"{self.title} takes no images, so it gets only the text.")
        await self.turns.run(partial(self._run_turn, text))

    async def models(self) -> Sequence[Offer]:
        return self.options.models()

    async def set_model(self, name: str) -> str:
        await self.options.choose_model(name)
        self.model = name
        return name

    async def efforts(self) -> Sequence[str]:
        return self.options.efforts()

    async def set_effort(self, level: str) -> None:
        await self.options.choose_effort(level)

    async def complete(self, system: str, text: str) -> str:
        return await self.turns.complete(self._ask_second_process(system, text))

    async def close(self) -> None:
        await self.turns.close()

    async def may_spend(self) -> bool:
        return await self.turns.may_spend() and self.turns.is_running

    async def within_turn(self, question: Coroutine[object, None, Message]) -> Message | None:
        """Runs something that may wait for the person. None where the turn stopped, which withdraws it."""
        if not self.turns.is_running:
            question.close()
            return None
        self.replies.flush()
        asking = self._questions.start(question)
        try:
            await asyncio.wait([asking])
        finally:
            asking.cancel()
        if asking.cancelled():
            return None
        return asking.result()

    async def shut_down(self) -> None:
        self._questions.cancel()
        if self._child:
            await self._child.close()
            await self.link.disconnect()
        await self.clean_up_turn()

    async def _ask_second_process(self, system: str, text: str) -> str:
        """It stands in an empty folder, and is refused whatever it asks for."""
        with TemporaryDirectory(prefix="sentinel-") as folder:
            empty = Path(folder).resolve()
            setup = replace(self.setup, root=empty, cwd=empty, model=self.model or None, conversation=None)
            other = type(self)(setup, self.host)
            other.principal, other.system, other.replies = PREFLIGHT, system, Replies(None)
            try:
                await other.start()
                await other.prompt(text)
            finally:
                await other.close()
        return other.replies.answer

    async def _run_turn(self, text: str) -> None:
        if self.principal == MAIN:
            self.host.save_conversation(json.dumps({"session_id": self.session_id}).encode())
        await self.converse(text)

    async def _interrupt(self) -> None:
        if self.turns.has_turn:
            self.link.notify("session/cancel", {"sessionId": self.session_id})
            self._questions.cancel()
            await asyncio.wait_for(self.turns.turn_ended(), CANCEL_SECONDS)

    def _kill(self) -> None:
        if self._child:
            self._child.kill()

    def _updated(self, params: Message) -> None:
        match params.get("update"):
            # The commands may come before the session's id is known.
            case {"sessionUpdate": "available_commands_update", "availableCommands": list(commands)}:
                self.own_commands = [Offer(each["name"], each.get("description") or "") for each in commands]
            case {"sessionUpdate": "config_option_update"} if self.session_id:
                self.options.update(params["update"])
            # Outside a turn, other updates replay a loaded conversation.
            case _ if self.turns.has_turn and params.get("sessionId") == self.session_id:
                self.updated(params["update"])
