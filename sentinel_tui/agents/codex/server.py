"""A supervised `codex app-server`, whichever screen shows it: starting it, holding its calls, and stopping it."""

import asyncio
import json
from abc import ABC, abstractmethod
from contextlib import suppress

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Child, Message
from sentinel_tui.agents.codex.completion import Completion
from sentinel_tui.agents.codex.configuration import Configuration
from sentinel_tui.agents.codex.hooks import Hooks
from sentinel_tui.agents.codex.link import ANSWER_SECONDS, TITLE, UNSUPPORTED, Link, Refused
from sentinel_tui.agents.codex.thread import Thread
from sentinel_tui.agents.codex.transcript import Replacement
from sentinel_tui.agents.protocol import AgentError, Host, Setup
from sentinel_tui.agents.tasks import TaskSet
from sentinel_tui.agents.turn import TurnMachine

_APPROVALS = ("item/commandExecution/requestApproval", "item/fileChange/requestApproval")


class CodexServer(ABC):
    """What the adapters for Sentinel's screen and for Codex's own have in common."""

    _link: Link
    _main: Thread
    """The one conversation whose calls may run."""

    def __init__(self, setup: Setup, host: Host) -> None:
        self._setup = setup
        self._host = host
        self._turns = TurnMachine(TITLE, host, interrupt=self._interrupt, kill=self._kill, shut_down=self._shut_down)
        self._hooks = Hooks(setup, host, self._turns, lambda: self._main.id, self._replace_turns)
        self._calls = self._hooks.calls
        self._configuration = Configuration(setup, host, self._hooks)
        self._answers = TaskSet()

    async def complete(self, system: str, text: str) -> str:
        completion = Completion(self._setup, self._host, self._main.model, self._configuration.own, self._hooks.plan)
        return await self._turns.complete(completion.answer(system, text))

    async def close(self) -> None:
        await self._turns.close()

    async def _start_server(self) -> Message:
        """Returns its greeting."""
        command, environment = await self._hooks.open()
        child = await Child.start(TITLE, command, self._setup.cwd, environment)
        self._link = Link(child, self._read, self._turns.fail)
        return await self._link.greet()

    def _earlier_thread_id(self) -> str:
        return str(json.loads(self._setup.conversation or b"{}").get("thread") or "")

    def _save_conversation(self) -> None:
        self._host.save_conversation(json.dumps({"thread": self._main.id}).encode())

    async def _finish_calls(self) -> None:
        # After a halt, commands may still be running. Their calls are finished once they have been ended.
        if not self._turns.is_stopped:
            await self._calls.finish_all()

    def _replace_turns(self, replacement: Replacement) -> None:
        self._answers.start(self._main.replace_turns(self._link, replacement))

    def _read(self, message: Message) -> None:
        method, params = message["method"], message.get("params") or {}
        self._hooks.read(method, params)
        if method in _APPROVALS:
            self._answers.start(self._approve(message["id"], params))
        elif "id" in message:
            if not self._take_request(message):
                self._host.notify(
                    f"Codex asked for something that Sentinel does not pass on ({method}), and was refused."
                )
                self._link.child.send({"id": message["id"], **UNSUPPORTED})
        elif method == "item/started" and not self._calls.started(params["item"]):
            self._turns.fail(
                AgentError("Codex started a tool without asking, so Sentinel ended it.", "Check its hook settings.")
            )
        else:
            self._take_notification(method, params)
            self._calls.terminals.read(method, params)
            if method == "item/completed":
                self._calls.completed(params["item"])

    @abstractmethod
    def _take_request(self, request: Message) -> bool:
        """Sees to the answer to a request that is no approval. False has it refused."""

    @abstractmethod
    def _take_notification(self, method: str, params: Message) -> None:
        """Hands it to the conversation that it is about."""

    async def _approve(self, number: object, request: Message) -> None:
        is_approved = False
        try:
            is_approved = not self._turns.is_stopped and await self._calls.approves(request)
        finally:
            # After a stop, any answer would start another request.
            if not self._turns.is_stopped:
                decision = "accept" if is_approved else "decline"
                self._link.child.send({"id": number, "result": {"decision": decision}})

    async def _interrupt(self) -> None:
        thread = self._main
        async with asyncio.timeout(ANSWER_SECONDS):
            await thread.begun.wait()
            if thread.turn:
                with suppress(Refused):
                    await self._link.request("turn/interrupt", threadId=thread.id, turnId=thread.turn)
            await thread.idle.wait()
        await self._calls.terminals.end_foreground(self._link, thread.id)
        await self._answers.cancel_and_wait()
        await self._hooks.relay.drop_waiting()
        await self._calls.finish_all()

    def _kill(self) -> None:
        self._link.child.kill()

    async def _shut_down(self) -> None:
        await self._answers.cancel_and_wait()
        if hasattr(self, "_link"):
            await self._link.close()
        await self._hooks.close()
        if hasattr(self, "_main"):
            self._main.end(turn_errors.closed(TITLE))
        self._calls.terminals.close()
        await self._calls.finish_all()
