"""An ACP agent that runs a plugin of Sentinel's. ACP carries the conversation, and the plugin all that is enforced."""

import asyncio
from collections.abc import Coroutine

from sentinel_tui.agents.acp.base import AcpBase
from sentinel_tui.agents.catalog import AgentKind
from sentinel_tui.agents.channel import Channel
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.model_requests import ModelRequests
from sentinel_tui.agents.open_calls import unjudged_call
from sentinel_tui.agents.protocol import PREFLIGHT, AgentError, Host, Setup
from sentinel_tui.agents.turn_errors import TURN_STOPPED
from sentinel_tui.agents.waiting_messages import WaitingMessages
from sentinel_tui.policy.calls import MAIN

CHECK_IN_SECONDS = 10


class PluginAgent(AcpBase):
    """The plugin does the asking, so a permission request that still comes was never judged, and is refused."""

    kind: AgentKind

    def __init__(self, setup: Setup, host: Host) -> None:
        super().__init__(setup, host)
        self.channel = Channel(self._answer)
        self.model_requests = ModelRequests(host, self.turns)
        self.messages = WaitingMessages(lambda: self.turns.is_running)
        self.is_compacting = False
        self._checked_in = asyncio.Event()

    def display_name(self) -> str:
        return self.kind.title

    async def answer(self, message: Message) -> object:
        """What this raises is thrown inside the agent, where it stops the call or the request."""
        raise NotImplementedError

    async def start(self) -> str:
        await self.channel.open()
        return await super().start()

    async def opened(self, about: Message, session: Message) -> None:
        warning = self.kind.version_warning((about.get("agentInfo") or {}).get("version", ""))
        if warning and self.principal == MAIN:
            self.host.notify(warning)
        try:
            await asyncio.wait_for(self._checked_in.wait(), CHECK_IN_SECONDS)
        except TimeoutError as error:
            raise AgentError(
                f"{self.title} did not load Sentinel's plugin, so it cannot be supervised.",
                f"Install the tested version: {self.kind.how_to_install}",
            ) from error
        self.channel.seal()

    async def steer(self, text: str) -> None:
        await self.messages.deliver(text)

    async def run_compaction(self, text: str) -> None:
        """Sends a prompt that makes the agent compact its conversation. The summary is no reply, and is not shown."""

        async def request() -> None:
            params = {"sessionId": self.session_id, "prompt": [{"type": "text", "text": text}]}
            try:
                if self.turns.is_running:
                    await self.link.request("session/prompt", params)
            finally:
                await self.clean_up_turn()

        self.is_compacting = True
        try:
            await self.turns.run(request)
        finally:
            self.is_compacting = False

    def updated(self, update: Message) -> None:
        if not self.is_compacting:
            super().updated(update)

    async def unless_stopped(self, question: Coroutine[object, None, Message]) -> Message:
        """A refusal goes through even where it stopped the turn, since the model must learn its reason."""
        answer = await self.within_turn(question)
        if answer is None or (not self.turns.is_running and "refusal" not in answer):
            raise AgentError(TURN_STOPPED)
        return answer

    async def refuse(self, principal: str, details: Message, reason: str) -> Message:
        """Refuses a call from the plugin that cannot be judged."""
        call = unjudged_call(principal, details.get("tool"), details.get("arguments"), str(self.setup.cwd))
        return {"refusal": (await self.host.refuse(call, reason)).reason}

    async def hold_request(self, principal: str, request: Message) -> Message:
        """Holds a model request until the checkpoints are taken and it has a reservation."""

        async def reserve() -> Message:
            await self.calls.checkpointed()
            return await self.model_requests.reserve_in_turn(principal, request)

        try:
            return await self.unless_stopped(reserve())
        except AgentError:
            self.model_requests.release(request)
            raise

    async def clean_up_turn(self) -> None:
        await super().clean_up_turn()
        self.model_requests.abandon(sparing=self._beside_the_turn())
        self.messages.turn_ended()

    async def shut_down(self) -> None:
        await super().shut_down()
        await self.channel.close()
        self.model_requests.abandon()

    def _beside_the_turn(self) -> str:
        """The principal whose requests go on after this process's turn, if there is one."""
        if self.principal == MAIN:
            return PREFLIGHT
        return ""

    async def _answer(self, message: Message) -> object:
        if message["kind"] == "hello":
            self._checked_in.set()
        return await self.answer(message)
