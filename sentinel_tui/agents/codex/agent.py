"""Codex as an Agent: starting it, following its turns, and ending it."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Child, Message
from sentinel_tui.agents.codex import settings
from sentinel_tui.agents.codex.calls import Calls, refusal
from sentinel_tui.agents.codex.completion import Completion
from sentinel_tui.agents.codex.link import ANSWER_SECONDS, TITLE, UNSUPPORTED, Link, Refused
from sentinel_tui.agents.codex.model_requests import ModelRequests
from sentinel_tui.agents.codex.plan import Plan
from sentinel_tui.agents.codex.relay import TOKEN, Relay
from sentinel_tui.agents.codex.repository_setup import repository_servers, without_repository_skills
from sentinel_tui.agents.codex.sandbox import OwnSandbox
from sentinel_tui.agents.codex.thread import Thread
from sentinel_tui.agents.codex.transcript import Transcript
from sentinel_tui.agents.open_calls import unjudged_call
from sentinel_tui.agents.protocol import AgentError, Host, Setup
from sentinel_tui.agents.skills import instructions_and_skills
from sentinel_tui.agents.system_prompt import SUPERVISION
from sentinel_tui.agents.tasks import TaskSet
from sentinel_tui.agents.turn import TurnMachine
from sentinel_tui.policy.calls import MAIN

_APPROVALS = ("item/commandExecution/requestApproval", "item/fileChange/requestApproval")


class CodexAgent:
    """The Agent protocol for Codex."""

    _link: Link
    _main: Thread

    def __init__(self, setup: Setup, host: Host) -> None:
        self._setup = setup
        self._host = host
        self._relay = Relay(self._hook, host.redact)
        self._turns = TurnMachine(TITLE, host, interrupt=self._interrupt, kill=self._kill, shut_down=self._shut_down)
        self._calls = Calls(host, self._relay, self._turns.halt, setup)
        self._requests = ModelRequests(
            host,
            MAIN,
            Transcript(),
            is_stopped=lambda: self._turns.is_stopped,
            on_limit=self._turns.halt_at_budget,
            on_fault=self._turns.fail,
        )
        # A relay of their own, since an interrupt drops the other's hooks, and a dropped request hook kills Codex.
        self._request_relay = Relay(self._requests.answer, host.redact, self._relay.token)
        self._plan = Plan(host)
        self._approvals = TaskSet()
        self._config: Message = {}
        self._thread_config: Message = {}

    async def start(self) -> str:
        setup = self._setup
        command = settings.launch_command(
            setup, await self._relay.open(), await self._request_relay.open_for_requests()
        )
        environment = {**setup.environment, **settings.NO_STARTUP_FILES, TOKEN: self._relay.token}
        child = await Child.start(TITLE, command, setup.cwd, environment)
        link = self._link = Link(child, self._read, self._turns.fail)
        await link.greet()
        self._config = (await link.request("config/read"))["config"]
        hooks = await link.request("hooks/list", cwds=[str(setup.cwd)])
        self._thread_config = settings.thread_config(hooks, self._config, setup.environment)
        own_servers = self._config.get("mcp_servers") or {}
        added = repository_servers(setup, own_servers)
        self._thread_config["mcp_servers"] = added | self._relay.filtered_servers(own_servers | added)
        skills = await link.request("skills/list", cwds=[str(setup.cwd)])
        self._thread_config["skills.config"] = without_repository_skills(skills, self._config)
        with suppress(Refused):
            if ((await link.request("account/read")).get("account") or {}).get("type") == "chatgpt":
                self._plan.note_subscription()
        if not await self._host.has_sandbox() and (mode := settings.sandbox_mode(self._config)):
            self._calls.own_sandbox = OwnSandbox(mode, self._config, setup)
        self._main = await self._open_conversation()
        self._host.note_pricing(tier=self._main.tier)
        self._turns.ready()
        return self._main.model

    async def prompt(self, text: str, notes: Sequence[str] = ()) -> None:
        await self._turns.run(partial(self._run_turn, *notes, text))

    async def complete(self, system: str, text: str) -> str:
        completion = Completion(self._setup, self._host, self._main.model, self._config, self._plan)
        return await self._turns.complete(completion.answer(system, text))

    async def close(self) -> None:
        await self._turns.close()

    async def _run_turn(self, *texts: str) -> None:
        self._host.save_conversation(json.dumps({"thread": self._main.id}).encode())
        await self._main.run(self._link, *texts)
        # After a halt, commands may still be running. Their calls are finished once they have been ended.
        if not self._turns.is_stopped:
            await self._finish_calls()
        if self._main.problem:
            raise self._main.problem

    async def _open_conversation(self) -> Thread:
        setup = self._setup
        # Codex does not read an untrusted repository's instructions itself.
        instructions = await asyncio.to_thread(instructions_and_skills, setup, "codex")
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
                return Thread(self._host, MAIN, opened, self._plan)
            except Refused as error:
                self._host.notify(f"{error}. It starts a new conversation.")
        return Thread(self._host, MAIN, await self._link.request("thread/start", **options), self._plan)

    async def _hook(self, details: Message) -> Message:
        is_before = details["hook_event_name"] == "PreToolUse"
        if details["session_id"] != self._main.id:
            if not is_before:
                return {}
            call = unjudged_call(MAIN, details.get("tool_name"), details.get("tool_input"), str(self._setup.cwd))
            decision = await self._host.refuse(call, "Sentinel supervises only the main conversation.")
            return refusal(decision.reason)
        if not is_before:
            answer = await self._calls.after(details)
        elif self._turns.is_stopped:
            answer = {}
        else:
            answer = await self._calls.before(details)
        if self._turns.is_stopped:
            # The stop drops this hook once the turn has ended.
            await asyncio.Event().wait()
        return answer

    def _read(self, message: Message) -> None:
        method, params = message["method"], message.get("params") or {}
        self._requests.read(method, params)
        if method in _APPROVALS:
            self._approvals.start(self._approve(message["id"], params))
        elif "id" in message:
            self._host.notify(f"Codex asked for something that Sentinel does not pass on ({method}), and was refused.")
            self._link.child.send({"id": message["id"], **UNSUPPORTED})
        elif method == "item/started" and not self._calls.started(params["item"]):
            self._turns.fail(
                AgentError("Codex started a tool without asking, so Sentinel ended it.", "Check its hook settings.")
            )
        elif method == "account/rateLimits/updated":
            self._update_plan(params["rateLimits"])
        elif hasattr(self, "_main") and params.get("threadId") == self._main.id:
            self._main.read(method, params)
            if method == "item/completed":
                self._calls.completed(params["item"])

    def _update_plan(self, limits: Message) -> None:
        did_pay = self._plan.pays
        self._plan.update(limits)
        if did_pay and not self._plan.pays:
            self._requests.repeat_last_charge()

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
        # An interrupt leaves commands running.
        await self._link.request("thread/backgroundTerminals/clean", threadId=thread.id)
        await self._approvals.cancel_and_wait()
        await self._relay.drop_waiting()
        await self._finish_calls()

    def _kill(self) -> None:
        self._link.child.kill()

    async def _shut_down(self) -> None:
        await self._approvals.cancel_and_wait()
        if hasattr(self, "_link"):
            await self._link.close()
        await self._relay.close()
        await self._request_relay.close()
        self._requests.charge_unfinished()
        if hasattr(self, "_main"):
            self._main.end(turn_errors.closed(TITLE))
        await self._finish_calls()

    async def _finish_calls(self) -> None:
        self._calls.open.abandon()
        await self._calls.open.checkpointed()
