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
from sentinel_tui.agents.codex.inputs import answer_questions, command_input, image_input, list_skills, text_input
from sentinel_tui.agents.codex.link import ANSWER_SECONDS, TITLE, UNSUPPORTED, Link, Refused
from sentinel_tui.agents.codex.model_requests import ModelRequests
from sentinel_tui.agents.codex.models import efforts_of, offered_models
from sentinel_tui.agents.codex.plan import Plan
from sentinel_tui.agents.codex.relay import TOKEN, Relay
from sentinel_tui.agents.codex.repository_setup import server_overrides, without_repository_skills
from sentinel_tui.agents.codex.sandbox import OwnSandbox
from sentinel_tui.agents.codex.thread import Thread
from sentinel_tui.agents.codex.transcript import Transcript
from sentinel_tui.agents.controls import Image, Offer
from sentinel_tui.agents.efforts import COMMON_EFFORTS, check_effort
from sentinel_tui.agents.open_calls import unjudged_call
from sentinel_tui.agents.protocol import AgentError, Host, Setup
from sentinel_tui.agents.skills import instructions_and_skills
from sentinel_tui.agents.system_prompt import GO_AHEAD, SUPERVISION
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
        self._transcript = Transcript()
        self._requests = ModelRequests(
            host,
            MAIN,
            self._transcript,
            is_stopped=lambda: self._turns.is_stopped,
            on_limit=self._turns.halt_at_budget,
            on_fault=self._turns.fail,
        )
        # A relay of their own, since an interrupt drops the other's hooks, and a dropped request hook kills Codex.
        self._request_relay = Relay(self._request_hook, host.redact, self._relay.token)
        self._plan = Plan(host)
        self._answers = TaskSet()
        self._is_planning = False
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
        self._relay.search_path = settings.search_path(self._config, setup.environment)
        self._thread_config["mcp_servers"] = server_overrides(setup, self._config, self._relay)
        skills = await link.request("skills/list", cwds=[str(setup.cwd)])
        self._thread_config["skills.config"] = without_repository_skills(skills, self._config)
        with suppress(Refused):
            if ((await link.request("account/read")).get("account") or {}).get("type") == "chatgpt":
                self._plan.note_subscription()
        if not await self._host.has_sandbox() and (mode := settings.sandbox_mode(self._config)):
            self._calls.own_sandbox = OwnSandbox(mode, self._config, setup)
        self._main = await self._open_conversation()
        self._host.note_pricing(tier=self._main.tier)
        if setup.effort:
            await self.set_effort(setup.effort)
        self._turns.ready()
        return self._main.model

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[Image] = ()) -> None:
        await self._turns.run(partial(self._run_prompt, text, notes, images))

    async def steer(self, text: str) -> None:
        await self._main.steer(self._link, text)

    async def compact(self, instructions: str = "") -> None:
        if instructions:
            self._host.notify("Codex takes no instructions for its summary, so it compacts without them.")
        await self._turns.run(self._run_compaction)

    async def models(self) -> Sequence[Offer]:
        return await offered_models(self._link)

    async def set_model(self, name: str) -> str:
        levels = await efforts_of(self._link, name)
        effort = self._main.effort
        if levels and effort not in levels:
            effort = None
        await self._main.choose(self._link, name, effort)
        return name

    async def efforts(self) -> Sequence[str]:
        return await efforts_of(self._link, self._main.model) or COMMON_EFFORTS

    async def set_effort(self, level: str) -> None:
        check_effort(level, await self.efforts(), self._main.model)
        await self._main.choose(self._link, self._main.model, level)

    async def commands(self) -> Sequence[Offer]:
        return [Offer(skill["name"], skill["description"]) for skill in await list_skills(self._link, self._setup.cwd)]

    async def set_planning(self, is_planning: bool) -> None:
        self._is_planning = is_planning

    async def complete(self, system: str, text: str) -> str:
        completion = Completion(self._setup, self._host, self._main.model, self._config, self._plan)
        return await self._turns.complete(completion.answer(system, text))

    async def close(self) -> None:
        await self._turns.close()

    async def _run_prompt(self, text: str, notes: Sequence[str], images: Sequence[Image]) -> None:
        self._host.save_conversation(json.dumps({"thread": self._main.id}).encode())
        skills = await list_skills(self._link, self._setup.cwd) if text.startswith("/") else []
        inputs = [*map(text_input, notes), *map(image_input, images), *command_input(text, skills)]
        while inputs and not self._turns.is_stopped:
            await self._main.run(self._link, inputs, is_planning=self._is_planning)
            await self._end_turn()
            inputs = await self._answer_to_plan()

    async def _run_compaction(self) -> None:
        await self._main.compact(self._link)
        await self._end_turn()

    async def _end_turn(self) -> None:
        # After a halt, commands may still be running. Their calls are finished once they have been ended.
        if not self._turns.is_stopped:
            await self._calls.finish_all()
        if self._main.problem:
            raise self._main.problem

    async def _answer_to_plan(self) -> list[Message]:
        """Codex ends its turn with a plan, so the person's answer starts another."""
        plan = self._main.proposed_plan
        if not plan:
            return []
        if self._turns.is_stopped or not self._is_planning:
            self._host.said(MAIN, plan)
            return []
        asking = self._answers.start(self._host.propose_plan(plan))
        await asyncio.wait([asking])
        if asking.cancelled():
            return []
        answer = asking.result()
        if answer.approved:
            self._is_planning = False
            return [text_input(GO_AHEAD)]
        return [] if answer.stops else [text_input(answer.feedback)]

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

    async def _request_hook(self, details: Message) -> Message:
        answer = await self._requests.answer(details)
        for result in self._transcript.take_results():
            self._calls.note_failure(result)
        return answer

    def _read(self, message: Message) -> None:
        method, params = message["method"], message.get("params") or {}
        self._requests.read(method, params)
        if method in _APPROVALS:
            self._answers.start(self._approve(message["id"], params))
        elif method == "item/tool/requestUserInput":
            self._answers.start(self._put_questions(message["id"], params["questions"]))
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
            self._calls.terminals.read(method, params)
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

    async def _put_questions(self, number: object, questions: list[Message]) -> None:
        result = await answer_questions(self._host, questions)
        if not self._turns.is_stopped:
            self._link.child.send({"id": number, "result": result})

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
        await self._relay.drop_waiting()
        await self._calls.finish_all()

    def _kill(self) -> None:
        self._link.child.kill()

    async def _shut_down(self) -> None:
        await self._answers.cancel_and_wait()
        if hasattr(self, "_link"):
            await self._link.close()
        await self._relay.close()
        await self._request_relay.close()
        self._requests.charge_unfinished()
        if hasattr(self, "_main"):
            self._main.end(turn_errors.closed(TITLE))
        self._calls.terminals.close()
        await self._calls.finish_all()
