"""The main agent in Pi's own screen. Its other end is screen.ts."""

import asyncio
from base64 import b64decode
from contextlib import suppress

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.blanks import ready_length
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.native import NativeHost
from sentinel_tui.agents.pi.link import TITLE, Link, OnEvent, OnFault, OnQuestion, saved_conversation
from sentinel_tui.agents.pi.worker import Worker
from sentinel_tui.agents.protocol import AgentError, BudgetReached, Setup
from sentinel_tui.agents.terminal_program import TerminalProgram
from sentinel_tui.policy.calls import MAIN


class ScreenLink(Link):
    """The extension fetches each command over a channel, since Pi's standard streams are the terminal."""

    program: TerminalProgram

    def __init__(self, on_event: OnEvent, on_question: OnQuestion, on_fault: OnFault) -> None:
        super().__init__(on_event, on_question, on_fault)
        self._commands: asyncio.Queue[Message] = asyncio.Queue()

    async def receive(self, topic: str, details: Message) -> Message | None:
        try:
            match topic:
                case "command":
                    return await self._commands.get()
                case "response":
                    self._requests.deliver(details)
                case "event":
                    self._on_event(details)
                case _:
                    answering = self._questions_about(topic).start(self._on_question(topic, details))
                    await asyncio.wait([answering])
                    return None if answering.cancelled() else answering.result()
        except Exception as error:
            self._on_fault(turn_errors.unreadable(TITLE, error))
        return None

    def tell(self, kind: str, **fields: str) -> None:
        """Sends a command that needs no response."""
        self._send({"type": kind, **fields})

    async def complete(self, question: Message) -> None:
        await self.request("complete", question=question)

    def kill(self, fault: AgentError) -> None:
        super().kill(fault)
        self.program.kill()

    def _send(self, message: Message) -> None:
        self._commands.put_nowait(message)


class ScreenWorker(Worker):
    """A worker whose turns the person starts and stops, and whose failed replies Pi shows itself."""

    link: ScreenLink
    _host: NativeHost

    def __init__(self, setup: Setup, host: NativeHost, program: TerminalProgram, workspace: str) -> None:
        super().__init__(setup, host, workspace)
        self.link = ScreenLink(self._read, self._answer, self._turns.fail)
        self.link.program = program
        self.checked_in = asyncio.Event()

    async def follow_turn(self) -> None:
        self._agent_idle.clear()
        await self._turns.run(self._follow_turn)

    async def _follow_turn(self) -> None:
        try:
            await self._agent_idle.wait()
        finally:
            await self._clean_up_turn()

    def _explain_ending(self) -> None:
        pass

    def _read(self, event: Message) -> None:
        if event.get("aborted") and self._turns.is_running:
            self._turns.halt()
            self._host.interrupted()
        super()._read(event)

    async def _answer(self, topic: str, details: Message) -> Message:
        match topic:
            case "setup":
                return {"tools": self.offered_tools(), "cwd": str(self._setup.cwd)}
            case "model" if details:
                self.replies.model = details
                self._host.note_model(details["id"])
            case "conversation":
                self._host.save_conversation(saved_conversation(details["id"]))
                self._turns.ready()
                self.checked_in.set()
            case "submit":
                typed = None if details["isTyped"] else ""
                release = await self._host.submit(details["text"], typed, during_turn=details["isDuringTurn"])
                self._notes += release.notes
                if release.refusal:
                    self.link.tell("notice", text=release.refusal)
                return {"isReleased": not release.refusal}
            case "output":
                held = b64decode(details["base64"])
                length = len(held) if details["isLast"] else ready_length(held)
                return {"text": self._host.redact(held[:length].decode(errors="replace")), "length": length}
            case "request" if not self._turns.has_turn:
                # /compact and /tree ask for a summary between turns.
                with suppress(BudgetReached):
                    return await self._model_requests.reserve(MAIN, details)
            case _:
                return await super()._answer(topic, details)
        return {}
