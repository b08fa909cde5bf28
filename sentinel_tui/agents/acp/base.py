"""An ACP agent's process and its turns. A subclass says how its calls are held."""

import asyncio
import json
from collections.abc import Coroutine, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.acp import handshake
from sentinel_tui.agents.acp.replies import Replies
from sentinel_tui.agents.child import Child, Message, hung
from sentinel_tui.agents.open_calls import OpenCalls
from sentinel_tui.agents.protocol import PREFLIGHT, AgentError, BudgetReached, ConversationError, Host, Setup
from sentinel_tui.agents.system_prompt import SUPERVISION
from sentinel_tui.policy.calls import MAIN

if TYPE_CHECKING:
    from sentinel_tui.agents.acp.link import Link

START_SECONDS = 90
CANCEL_SECONDS = 15
CANCELLED = {"outcome": {"outcome": "cancelled"}}


class AcpBase:
    title: str
    link: "Link"

    def __init__(self, setup: Setup, host: Host) -> None:
        self.setup, self.host = setup, host
        self.calls = OpenCalls(host)
        self.replies = Replies(host)
        self.principal, self.system = MAIN, ""
        """PREFLIGHT and its instructions, in the second process that `complete` starts."""
        self.model = setup.model or ""
        self.session_id = ""
        self.notes: list[str] = []
        """For the model, with the next prompt."""
        self.stopped = True
        """No turn is running, or it is being stopped. Nothing may be allowed meanwhile."""
        self._is_over_budget = False
        self._child: Child | None = None
        self._waiting: set[asyncio.Task[Message]] = set()
        self._turn: asyncio.Task[None] | None = None
        self._deadline: asyncio.TimerHandle | None = None
        self._fault: AgentError | None = None
        self._closing: asyncio.Task[None] | None = None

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
        return CANCELLED

    def updated(self, update: Message) -> None:
        match update:
            case {"sessionUpdate": "agent_message_chunk" | "agent_thought_chunk" as kind, "content": {"text": text}}:
                self.replies.add(text, thinking=kind == "agent_thought_chunk")
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                self.replies.flush()

    async def converse(self, text: str) -> None:
        """One prompt and its response. Raises AgentError where the turn failed."""
        if self.stopped:
            return
        parts, self.notes, self.replies.has_spoken = [*self.notes, text], [], False
        params = {"sessionId": self.session_id, "prompt": [{"type": "text", "text": "\n\n".join(parts)}]}
        try:
            response = await self.link.request("session/prompt", params)
        finally:
            await self.settle()
        if not self.stopped:
            self.turn_ended(response.get("stopReason"))

    def turn_ended(self, reason: object) -> None:
        if reason == "refusal":
            raise turn_errors.declined(self.title, "it gave no reason")
        if reason == "max_turn_requests":
            raise ConversationError(
                f"{self.title} stopped at its limit on requests, or found itself in a loop. Say what to do."
            )
        if reason == "max_tokens":
            self.host.notify(turn_errors.CUT_OFF)
        elif reason != "end_turn":
            self.host.notify(f"{self.title} ended its turn early ({reason}).")
        elif self.principal == MAIN and not self.replies.has_spoken:
            self.host.notify(turn_errors.EMPTY)

    async def settle(self) -> None:
        """Closes what a turn left open."""
        self.replies.flush()
        self._withdraw()
        await asyncio.gather(*self._waiting, return_exceptions=True)
        self.calls.abandon()
        await self.calls.checkpointed()

    async def start(self) -> str:
        # The library is slow to import, which would freeze the screen.
        module = await asyncio.to_thread(import_module, "sentinel_tui.agents.acp.link")
        self._child = await Child.start(self.title, self.command(), self.setup.cwd, self.environment())
        self.link = module.Link(self._child, self._updated, self.asked, self.fail)
        earlier = json.loads(self.setup.conversation or b"{}").get("session_id")
        try:
            async with asyncio.timeout(START_SECONDS):
                about = await handshake.greet(self.link)
                session = await handshake.open_session(self.link, about, str(self.setup.cwd), earlier)
                await self.opened(about, session)
        except TimeoutError as error:
            raise AgentError(f"{self.title} did not answer. {handshake.NOT_ACP}") from error
        except (LookupError, TypeError, AttributeError) as error:
            raise AgentError(f"{self.title} sent a message that Sentinel cannot read ({error!r}).") from error
        self.session_id = session["sessionId"]
        if not session.get(handshake.LOADED):
            self.notes += filter(None, [await asyncio.to_thread(self.briefing)])
            if earlier:
                self.host.notify(f"{self.title} cannot load this session's conversation, so it starts a new one.")
        return self.model

    async def prompt(self, text: str, notes: Sequence[str] = ()) -> None:
        self.notes += notes
        if self._fault:
            raise self._fault
        self.stopped = self._is_over_budget = False
        turn = self._turn = asyncio.create_task(self._run_turn(text))
        try:
            await asyncio.shield(turn)
        except asyncio.CancelledError:
            self.halt()
            await asyncio.shield(asyncio.gather(turn, return_exceptions=True))
            raise
        if self._fault:
            raise self._fault
        if self._is_over_budget:
            raise BudgetReached

    async def complete(self, system: str, text: str) -> str:
        """Asks a second process, which stands in an empty folder and is refused whatever it asks for."""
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

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self.shut_down())
        await asyncio.shield(self._closing)

    async def may_spend(self) -> bool:
        """Stops the turn where the budget is spent."""
        if not await self.host.within_budget():
            self._is_over_budget = True
            self.halt()
        return not self.stopped

    async def within_turn(self, question: Coroutine[object, None, Message]) -> Message | None:
        """Runs something that may wait for the person. None where the turn stopped, which withdraws it."""
        if self.stopped:
            question.close()
            return None
        self.replies.flush()
        asking = asyncio.create_task(question)
        self._waiting.add(asking)
        asking.add_done_callback(self._waiting.discard)
        try:
            await asyncio.wait([asking])
        finally:
            asking.cancel()
        if asking.cancelled():
            return None
        return asking.result()

    def halt(self) -> None:
        """Asks the agent to end its turn, and ends the agent if it does not."""
        if not self.stopped:
            self.stopped = True
            self.link.notify("session/cancel", {"sessionId": self.session_id})
            self._deadline = asyncio.get_running_loop().call_later(CANCEL_SECONDS, self.fail, hung(self.title))
            self._withdraw()

    def fail(self, fault: AgentError) -> None:
        """Ends the process at once: nothing may run on while nobody listens."""
        if self._fault or self._closing:
            return
        self._fault, self.stopped = fault, True
        if self._child:
            self._child.kill()
        if self.session_id and not self._turn and self.principal == MAIN:
            self.host.unprompted_turn_ended(fault)
        self._closing = asyncio.create_task(self.shut_down())

    async def shut_down(self) -> None:
        self.stopped = True
        self._withdraw()
        if self._child:
            await self._child.close()
            await self.link.disconnect()
        await self.settle()

    async def _run_turn(self, text: str) -> None:
        try:
            if self.principal == MAIN:
                self.host.save_conversation(json.dumps({"session_id": self.session_id}).encode())
            await self.converse(text)
        except AgentError:
            # Some agents answer with an error for a turn that Sentinel stopped.
            if not self.stopped:
                raise
        finally:
            self.stopped, self._turn = True, None
            if self._deadline:
                self._deadline.cancel()

    def _updated(self, params: Message) -> None:
        # Outside a turn, updates replay a loaded conversation.
        if self._turn and params.get("sessionId") == self.session_id:
            self.updated(params["update"])

    def _withdraw(self) -> None:
        for asking in self._waiting - {asyncio.current_task()}:
            asking.cancel()
