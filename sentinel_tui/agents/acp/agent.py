"""Any ACP agent as an Agent. It is held only by the permission requests that it chooses to send."""

import asyncio
from collections.abc import Mapping, Sequence
from uuid import uuid4

from sentinel_tui.agents.acp.base import CANCELLED, NO_TOOLS, AcpBase
from sentinel_tui.agents.acp.startup import Startup
from sentinel_tui.agents.acp.tools import output_text, tool_call
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.controls import Offer
from sentinel_tui.agents.open_calls import unjudged_call
from sentinel_tui.agents.protocol import Host, Setup
from sentinel_tui.policy.calls import MAIN

FOLLOW_UPS = 3


class AcpAgent(AcpBase):
    """Judges each permission request that the agent sends."""

    def __init__(self, setup: Setup, host: Host) -> None:
        super().__init__(setup, host)
        self._startup = Startup(setup.environment)
        self._announced: dict[str, Message] = {}
        self._allowed: dict[str, str] = {}
        """The agent's ids may repeat, so the host knows each call by a new one."""
        self._asked: set[str] = set()
        self._has_refused = False

    def environment(self) -> Mapping[str, str]:
        return self._startup.environment

    async def opened(self, about: Message, session: Message) -> None:
        if self.model:
            await self.options.choose_model(self.model)

    async def commands(self) -> Sequence[Offer]:
        return self.own_commands

    def content(self, text: str) -> list[Message]:
        """A command counts only at the start of a prompt, so the notes wait for the next one."""
        if any(text.split()[:1] == [f"/{command.name}"] for command in self.own_commands):
            return [{"type": "text", "text": text}, *self.take_images()]
        return super().content(text)

    async def converse(self, text: str) -> None:
        """An answer carries no reason, so the reasons for refusals follow as a prompt of their own."""
        for _ in range(1 + FOLLOW_UPS):
            self._has_refused = False
            await super().converse(text)
            if not self.turns.is_running or not self._has_refused or not await self.may_spend():
                return
            text = "That is why. Do what you can without it, or say what is left."

    def updated(self, update: Message) -> None:
        super().updated(update)
        if update.get("sessionUpdate") == "tool_call":
            self._announced.pop(update["toolCallId"], None)
            self._asked.discard(update["toolCallId"])
        elif update.get("sessionUpdate") != "tool_call_update":
            return
        details = self._merged(update)
        if details.get("status") in ("completed", "failed"):
            self._finish(details["toolCallId"], output_text(details), ok=details["status"] == "completed")
        if update.get("status") == "failed" and details["toolCallId"] not in self._asked and self.principal == MAIN:
            tool = details.get("title") or details.get("kind")
            call = unjudged_call(MAIN, tool, details.get("rawInput"), str(self.setup.cwd))
            self.host.failed_call(call, output_text(details))

    async def asked(self, params: Message) -> Message:
        answer = await self.within_turn(self._decide(params))
        if answer and self.turns.is_running:
            return answer
        return CANCELLED

    async def clean_up_turn(self) -> None:
        await super().clean_up_turn()
        self._announced.clear()
        self._allowed.clear()
        self._asked.clear()
        self._startup.hide_keys(False)

    async def shut_down(self) -> None:
        await super().shut_down()
        self._startup.close()

    async def _decide(self, params: Message) -> Message:
        """Never picks an "always" option, after which the agent would stop asking."""
        choices = {}
        try:
            self._asked.add(params["toolCall"]["toolCallId"])
            choices = {each["kind"]: each["optionId"] for each in reversed(params.get("options") or ())}
            if "allow_once" not in choices:
                await self.refuse_request(params, f"{self.title} offered no way to allow this call just once.")
            elif self.principal != MAIN:
                await self.refuse_request(params, NO_TOOLS)
            elif await self._permit(self._merged(params["toolCall"])):
                return _selected(choices["allow_once"])
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            await self.refuse_request(params, f"Sentinel could not read a request from {self.title} ({error!r}).")
        if "reject_once" in choices:
            return _selected(choices["reject_once"])
        return CANCELLED

    async def _permit(self, details: Message) -> bool:
        if not await self.may_spend():
            return False
        call = tool_call(uuid4().hex, details, str(self.setup.cwd))
        decision = await self.calls.authorize(call, str(details.get("content")))
        if decision.allowed:
            self._finish(details["toolCallId"], "", ok=True)
            self._allowed[details["toolCallId"]] = call.id
            self._startup.hide_keys(True)
            return True
        self._has_refused = True
        self.notes.append(f"Sentinel refused `{call.summary}`: {decision.reason}")
        if decision.stop or decision.gives_up:
            self.turns.halt()
        return False

    def _merged(self, update: Message) -> Message:
        """A tool call, with all that earlier updates said of it."""
        known = self._announced.setdefault(update["toolCallId"], {})
        known |= {key: value for key, value in update.items() if value is not None}
        return dict(known)

    def _finish(self, their_id: str, output: str, *, ok: bool) -> None:
        if finishing := self.calls.finish(self._allowed.pop(their_id, ""), output, ok=ok):
            finishing.add_done_callback(self._keep_note)
            self._startup.hide_keys(bool(self._allowed))

    def _keep_note(self, finishing: asyncio.Task[str]) -> None:
        if not finishing.cancelled() and (note := finishing.result()):
            self.notes.append(note)


def _selected(option: object) -> Message:
    return {"outcome": {"outcome": "selected", "optionId": option}}
