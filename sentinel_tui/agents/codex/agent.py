"""Codex as an Agent: its turns, and its life and death."""

import asyncio
import json
import signal
from collections.abc import Sequence
from contextlib import suppress

from sentinel_tui.agents.child import Child, Message, hung
from sentinel_tui.agents.codex import settings
from sentinel_tui.agents.codex.calls import Calls, refusal
from sentinel_tui.agents.codex.completion import Completion
from sentinel_tui.agents.codex.link import ANSWER_SECONDS, UNSUPPORTED, Link, Refused
from sentinel_tui.agents.codex.relay import TOKEN, Relay
from sentinel_tui.agents.codex.sandbox import OwnSandbox
from sentinel_tui.agents.codex.thread import Thread
from sentinel_tui.agents.instructions import instruction_text
from sentinel_tui.agents.protocol import AgentError, BudgetReached, Host, Setup
from sentinel_tui.agents.system_prompt import SUPERVISION
from sentinel_tui.policy.calls import MAIN

INSTRUCTION_FILES = ("AGENTS.md", "AGENTS.override.md")
_APPROVALS = ("item/commandExecution/requestApproval", "item/fileChange/requestApproval")


class CodexAgent:
    _link: Link
    _main: Thread

    def __init__(self, setup: Setup, host: Host) -> None:
        self._setup = setup
        self._host = host
        self._relay = Relay(self._hook, host.redact)
        self._calls = Calls(host, self._relay, self._halt, setup)
        self._approving: set[asyncio.Task[None]] = set()
        self._consulting: set[asyncio.Task[str]] = set()
        self._config: Message = {}
        self._thread_config: Message = {}
        self._halting: asyncio.Task[None] | None = None
        self._freezing: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._fault: AgentError | None = None
        self._is_prompted = self._is_over_budget = False

    async def start(self) -> str:
        setup = self._setup
        command = settings.launch_command(setup, await self._relay.open())
        environment = {**setup.environment, **settings.NO_STARTUP_FILES, TOKEN: self._relay.token}
        child = await Child.start("Codex", command, setup.cwd, environment)
        link = self._link = Link(child, self._read, self._fail)
        await link.greet()
        self._config = (await link.request("config/read"))["config"]
        hooks = await link.request("hooks/list", cwds=[str(setup.cwd)])
        self._thread_config = settings.thread_config(hooks, self._config, setup.environment)
        self._thread_config["mcp_servers"] = self._relay.filtered_servers(self._config.get("mcp_servers") or {})
        with suppress(Refused):
            if ((await link.request("account/read")).get("account") or {}).get("type") == "chatgpt":
                self._host.note_subscription()
        if not await self._host.has_sandbox() and (mode := settings.sandbox_mode(self._config)):
            self._calls.own_sandbox = OwnSandbox(mode, self._config, setup)
        self._main = await self._open_conversation()
        return self._main.model

    async def prompt(self, text: str, notes: Sequence[str] = ()) -> None:
        if self._halting:
            await asyncio.wait([self._halting])
        if self._fault:
            raise self._fault
        self._halting, self._is_over_budget, self._is_prompted = None, False, True
        self._host.save_conversation(json.dumps({"thread": self._main.id}).encode())
        try:
            await self._main.run(self._link, *notes, text)
        except asyncio.CancelledError:
            await asyncio.wait([self._halt()])
            raise
        finally:
            self._is_prompted = False
        self._thaw()
        if self._halting:
            await asyncio.wait([self._halting])
        self._calls.open.abandon()
        await self._calls.open.checkpointed()
        if problem := self._fault or self._main.problem:
            raise problem
        if self._is_over_budget:
            raise BudgetReached

    async def complete(self, system: str, text: str) -> str:
        asking = asyncio.create_task(
            Completion(self._setup, self._host, self._main.model, self._config).answer(system, text)
        )
        self._consulting.add(asking)
        asking.add_done_callback(self._consulting.discard)
        return await asking

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._shut_down())
        await asyncio.shield(self._closing)

    async def _open_conversation(self) -> Thread:
        setup = self._setup
        # Codex does not read an untrusted repository's instructions itself.
        instructions = await asyncio.to_thread(instruction_text, setup.root, setup.cwd, INSTRUCTION_FILES)
        briefing = [self._config.get("developer_instructions"), SUPERVISION]
        if self._calls.own_sandbox:
            briefing.append(self._calls.own_sandbox.briefing())
        options: Message = {
            **settings.SUPERVISED,
            "cwd": str(setup.cwd),
            "model": setup.model,
            # Each command is rewritten to enter a sandbox: Sentinel's, or else Codex's own.
            "sandbox": "danger-full-access",
            "config": self._thread_config,
            "developerInstructions": "\n\n".join(filter(None, (*briefing, instructions))),
        }
        if earlier := json.loads(setup.conversation or b"{}").get("thread"):
            try:
                opened = await self._link.request("thread/resume", threadId=earlier, excludeTurns=True, **options)
                return Thread(self._host, MAIN, opened, is_resumed=True)
            except Refused as error:
                self._host.notify(f"{error}. It starts a new conversation.")
        return Thread(self._host, MAIN, await self._link.request("thread/start", experimentalRawEvents=True, **options))

    async def _hook(self, details: Message) -> Message:
        is_before = details["hook_event_name"] == "PreToolUse"
        if details["session_id"] != self._main.id:
            if not is_before:
                return {}
            return refusal("Sentinel supervises only the main conversation.")
        answer = {} if is_before else await self._calls.after(details)
        await self._check_budget()
        if is_before and not (self._halting or self._fault):
            answer = await self._calls.before(details)
        if self._halting or self._fault:
            # Any answer would start another request. The stop drops this hook once the turn has ended.
            await asyncio.Event().wait()
        return answer

    async def _check_budget(self) -> None:
        self._main.unchecked = 0
        if not (self._halting or self._fault or await self._host.within_budget()):
            self._is_over_budget = True
            self._halt()

    async def _check_budget_frozen(self) -> None:
        """Polling a command or calling an unknown tool meets no hook, so nothing else would hold Codex meanwhile."""
        process = self._link.child.process
        with suppress(ProcessLookupError):
            process.send_signal(signal.SIGSTOP)
            try:
                await self._check_budget()
            finally:
                process.send_signal(signal.SIGCONT)

    def _thaw(self) -> None:
        if self._freezing:
            self._freezing.cancel()

    def _read(self, message: Message) -> None:
        method, params = message["method"], message.get("params") or {}
        if method in _APPROVALS:
            approving = asyncio.create_task(self._approve(message["id"], params))
            self._approving.add(approving)
            approving.add_done_callback(self._approving.discard)
        elif "id" in message:
            self._host.notify(f"Codex asked for something that Sentinel does not pass on ({method}), and was refused.")
            self._link.child.send({"id": message["id"], **UNSUPPORTED})
        elif method == "item/started" and not self._calls.started(params["item"]):
            self._fail(
                AgentError("Codex started a tool without asking, so Sentinel ended it. Check its hook settings.")
            )
        elif hasattr(self, "_main") and params.get("threadId") == self._main.id:
            self._main.read(method, params)
            if self._main.unchecked > 1 and self._main.turn and not self._halting:
                self._main.unchecked = 0
                if not self._freezing or self._freezing.done():
                    self._freezing = asyncio.create_task(self._check_budget_frozen())
            if method == "item/completed":
                self._calls.completed(params["item"])

    async def _approve(self, number: object, request: Message) -> None:
        is_approved = False
        try:
            is_approved = not self._halting and await self._calls.approves(request)
        finally:
            # After a stop, any answer would start another request.
            if not self._halting:
                self._link.child.send({"id": number, "result": {"decision": "accept" if is_approved else "decline"}})

    async def _drop_approvals(self) -> None:
        for approving in self._approving:
            approving.cancel()
        await asyncio.gather(*self._approving, return_exceptions=True)

    def _halt(self) -> asyncio.Task[None]:
        self._main.is_stopping = True
        self._halting = self._halting or asyncio.create_task(self._stop_everything())
        return self._halting

    async def _stop_everything(self) -> None:
        self._thaw()
        try:
            await self._interrupt(self._main)
            # An interrupt leaves commands running.
            await self._link.request("thread/backgroundTerminals/clean", threadId=self._main.id)
        except (AgentError, TimeoutError) as error:
            self._fail(error if isinstance(error, AgentError) else hung("Codex"))
        await self._drop_approvals()
        await self._relay.drop_waiting()
        self._calls.open.abandon()
        await self._calls.open.checkpointed()

    async def _interrupt(self, thread: Thread) -> None:
        async with asyncio.timeout(ANSWER_SECONDS):
            await thread.begun.wait()
            if thread.turn:
                with suppress(Refused):
                    await self._link.request("turn/interrupt", threadId=thread.id, turnId=thread.turn)
            await thread.idle.wait()

    def _fail(self, fault: AgentError) -> None:
        """Ends the process at once: nothing may run on while nobody listens."""
        if self._fault or self._closing:
            return
        self._fault = fault
        self._link.child.kill()
        if hasattr(self, "_main") and not self._is_prompted:
            self._host.unprompted_turn_ended(fault)
        self._closing = asyncio.create_task(self._shut_down())

    async def _shut_down(self) -> None:
        self._thaw()
        await self._drop_approvals()
        if hasattr(self, "_link"):
            await self._link.close()
        await self._relay.close()
        for asking in self._consulting:
            asking.cancel()
        await asyncio.gather(*self._consulting, return_exceptions=True)
        if hasattr(self, "_main"):
            self._main.end(self._fault or AgentError("Codex was closed."))
        self._calls.open.abandon()
        await self._calls.open.checkpointed()
