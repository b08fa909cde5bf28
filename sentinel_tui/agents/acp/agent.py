"""Any ACP agent as an Agent. A subclass overrides the public methods to hold its own agent more tightly."""

import asyncio
import json
import os
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from uuid import uuid4

from msgspec.structs import replace

from sentinel_tui.agents.acp.replies import Replies
from sentinel_tui.agents.acp.tools import output_text, tool_call
from sentinel_tui.agents.briefing import SUPERVISION
from sentinel_tui.agents.child import Child, Message, hung
from sentinel_tui.agents.open_calls import OpenCalls
from sentinel_tui.agents.protocol import PREFLIGHT, AgentError, BudgetReached, Host, Setup
from sentinel_tui.policy.calls import MAIN, ToolCall

if TYPE_CHECKING:
    from sentinel_tui.agents.acp.link import Link

PROTOCOL_VERSION = 1
START_SECONDS = 90
CANCEL_SECONDS = 15
FOLLOW_UPS = 3
CANCELLED = {"outcome": {"outcome": "cancelled"}}


class AcpAgent:
    title = ""
    link: "Link"

    def __init__(self, setup: Setup, host: Host) -> None:
        self.setup, self.host = setup, host
        self.title = self.title or os.path.basename(setup.command[0])
        self.calls = OpenCalls(host)
        self.replies = Replies(host)
        self.principal = MAIN
        """PREFLIGHT in the second process that `consult` starts."""
        self.system = ""
        """That process's instructions."""
        self.model = setup.model or ""
        self.session_id = ""
        self.notes: list[str] = []
        """For the model, with the next prompt."""
        self.refusals: list[str] = []
        """An answer carries no reason, so these follow as a prompt of their own."""
        self.stopped = True
        """No turn is running, or it is being stopped. Nothing may be allowed meanwhile."""
        self.over_budget = False
        self._child: Child | None = None
        self._announced: dict[str, Message] = {}
        self._allowed: dict[str, str] = {}
        """The agent's ids may repeat, so the host knows each call by a new one."""
        self._asking: set[asyncio.Task[bool]] = set()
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

    def translate(self, call_id: str, details: Message) -> ToolCall:
        return tool_call(call_id, details, str(self.setup.cwd))

    async def permit(self, details: Message) -> bool:
        """Decides a permission request. `details` is its tool call, with all that earlier updates said of it."""
        if not await self.may_spend():
            return False
        call = self.translate(uuid4().hex, details)
        decision = await self.calls.authorize(call)
        if decision.allowed:
            self._finish(details["toolCallId"], "", ok=True)
            self._allowed[details["toolCallId"]] = call.id
            return True
        self.refusals.append(f"Sentinel refused `{call.summary}`: {decision.reason}")
        if decision.stop or decision.gives_up:
            self.halt()
        return False

    def tool_updated(self, details: Message) -> None:
        if details.get("status") in ("completed", "failed"):
            self._finish(details["toolCallId"], output_text(details), ok=details["status"] == "completed")

    def streamed(self, text: str) -> None:
        """Gets each piece of the main conversation's replies and thoughts."""

    def usage_updated(self, update: Message) -> None:
        """The protocol gives only the size of the context, which is no measure of spend."""

    async def turn_ended(self, response: Message) -> None:
        """Gets the response to each prompt."""
        if (reason := response.get("stopReason")) not in ("end_turn", "cancelled"):
            self.host.notify(f"{self.title} ended its turn early ({reason}).")

    async def consult(self, system: str, text: str) -> str:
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

    async def start(self) -> str:
        # The library is slow to import, which would freeze the screen.
        module = await asyncio.to_thread(import_module, "sentinel_tui.agents.acp.link")
        self._child = await Child.start(self.title, self.command(), self.setup.cwd, self.environment())
        self.link = module.Link(self._child, self._updated, self._asked, self.fail)
        try:
            async with asyncio.timeout(START_SECONDS):
                hello = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}}
                about = await self.link.request("initialize", hello)
                if about.get("protocolVersion") != PROTOCOL_VERSION:
                    raise AgentError(f"{self.title} does not speak version {PROTOCOL_VERSION} of ACP.")
                await self.opened(about, await self._open_session(about))
        except TimeoutError as error:
            raise AgentError(f"{self.title} did not answer. Check that its command starts it in ACP mode.") from error
        return self.model

    async def prompt(self, text: str, notes: Sequence[str] = ()) -> None:
        self.notes += notes
        if self._fault:
            raise self._fault
        self.stopped = self.over_budget = False
        turn = self._turn = asyncio.create_task(self._converse(text))
        try:
            await asyncio.shield(turn)
        except asyncio.CancelledError:
            self.halt()
            await asyncio.shield(asyncio.gather(turn, return_exceptions=True))
            raise
        except AgentError as error:
            raise self._fault or error from None
        if self._fault:
            raise self._fault
        if self.over_budget:
            raise BudgetReached

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._shut_down())
        await asyncio.shield(self._closing)

    async def may_spend(self) -> bool:
        """Stops the turn where the budget is spent."""
        if not await self.host.within_budget():
            self.over_budget = True
            self.halt()
        return not self.stopped

    def within_turn(self, question: Coroutine[object, None, bool]) -> asyncio.Task[bool]:
        """Runs something that may wait for the person, and withdraws it when the turn stops."""
        asking = asyncio.create_task(question)
        self._asking.add(asking)
        asking.add_done_callback(self._asking.discard)
        return asking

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
        self._fault = fault
        if self._child:
            with suppress(ProcessLookupError):
                self._child.process.kill()
        if self.session_id and not self._turn and self.principal == MAIN:
            self.host.settled(fault)
        self._closing = asyncio.create_task(self._shut_down())

    async def _open_session(self, about: Message) -> Message:
        place = {"cwd": str(self.setup.cwd), "mcpServers": []}
        if earlier := json.loads(self.setup.conversation or b"{}").get("session_id"):
            if (about.get("agentCapabilities") or {}).get("loadSession"):
                with suppress(AgentError):
                    session = await self.link.request("session/load", {**place, "sessionId": earlier})
                    self.session_id = earlier
                    return session
            if self._fault:
                raise self._fault
            self.host.notify(f"{self.title} cannot load this session's conversation, so it starts a new one.")
        session = await self.link.request("session/new", place)
        if not session.get("sessionId"):
            raise AgentError(f"{self.title} opened no session. Check that its command starts it in ACP mode.")
        self.session_id = session["sessionId"]
        self.notes += filter(None, [await asyncio.to_thread(self.briefing)])
        return session

    async def _converse(self, text: str) -> None:
        try:
            if self.principal == MAIN:
                self.host.remember(json.dumps({"session_id": self.session_id}).encode())
            await self._exchange(text)
            for _ in range(FOLLOW_UPS):
                if self.refusals and not self.stopped and await self.may_spend():
                    await self._exchange("That is why. Do what you can without it, or say what is left.")
        finally:
            self.stopped, self._turn = True, None
            if self._deadline:
                self._deadline.cancel()

    async def _exchange(self, text: str) -> None:
        if self.stopped:
            return
        parts, self.notes, self.refusals = [*self.notes, *self.refusals, text], [], []
        params = {"sessionId": self.session_id, "prompt": [{"type": "text", "text": "\n\n".join(parts)}]}
        try:
            await self.turn_ended(await self.link.request("session/prompt", params))
        finally:
            self.replies.flush()
            await self._settle_calls()

    def _updated(self, params: Message) -> None:
        # Outside a turn, updates replay a loaded conversation.
        if not self._turn or params.get("sessionId") != self.session_id:
            return
        match update := params["update"]:
            case {"sessionUpdate": "agent_message_chunk" | "agent_thought_chunk" as kind, "content": {"text": text}}:
                self.replies.add(text, thinking=kind == "agent_thought_chunk")
                self.streamed(text)
            case {"sessionUpdate": "tool_call" | "tool_call_update" as kind}:
                self.replies.flush()
                if kind == "tool_call":
                    self._announced.pop(update["toolCallId"], None)
                self.tool_updated(self._merged(update))
            case {"sessionUpdate": "usage_update"}:
                self.usage_updated(update)

    def _merged(self, update: Message) -> Message:
        known = self._announced.setdefault(update["toolCallId"], {})
        known |= {key: value for key, value in update.items() if value is not None}
        return dict(known)

    async def _asked(self, params: Message) -> Message:
        """Never picks an "always" option, after which the agent would stop asking."""
        if self.stopped:
            return CANCELLED
        self.replies.flush()
        asking = self.within_turn(self._decide(params))
        try:
            await asyncio.wait([asking])
        finally:
            asking.cancel()
        if self.stopped or asking.cancelled():
            return CANCELLED
        choice = _option(params, "allow_once" if asking.result() else "reject_once")
        return {"outcome": {"outcome": "selected", "optionId": choice}} if choice is not None else CANCELLED

    async def _decide(self, params: Message) -> bool:
        try:
            if _option(params, "allow_once") is None:
                self.host.notify(f"{self.title} offered no way to allow a call just once, so it was refused.")
                return False
            return self.principal == MAIN and await self.permit(self._merged(params["toolCall"]))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            self.host.notify(f"Sentinel could not read a request from {self.title} ({error!r}), so it was refused.")
            return False

    def _finish(self, their_id: str, output: str, *, ok: bool) -> None:
        if finishing := self.calls.finish(self._allowed.pop(their_id, ""), output, ok=ok):
            finishing.add_done_callback(self._keep_note)

    def _keep_note(self, finishing: asyncio.Task[str]) -> None:
        if not finishing.cancelled() and (note := finishing.result()):
            self.notes.append(note)

    def _withdraw(self) -> None:
        for asking in self._asking:
            asking.cancel()

    async def _settle_calls(self) -> None:
        self._withdraw()
        await asyncio.gather(*self._asking, return_exceptions=True)
        self._announced.clear()
        self._allowed.clear()
        self.calls.abandon(MAIN)
        await self.calls.checkpointed()

    async def _shut_down(self) -> None:
        self.stopped = True
        self._withdraw()
        if self._child:
            await self._child.close()
            await self.link.disconnect()
        self.calls.abandon()
        await self._settle_calls()


def _option(params: Message, kind: str) -> object:
    return next((each.get("optionId") for each in params.get("options") or () if each.get("kind") == kind), None)
