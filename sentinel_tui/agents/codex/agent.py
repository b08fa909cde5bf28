"""Codex as an Agent: starting it, following its turns, and ending it."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Child, Message
from sentinel_tui.agents.codex.commands import COMMANDS
from sentinel_tui.agents.codex.completion import Completion
from sentinel_tui.agents.codex.configuration import Configuration
from sentinel_tui.agents.codex.hooks import Hooks
from sentinel_tui.agents.codex.inputs import answer_questions, command_input, image_input, list_skills, text_input
from sentinel_tui.agents.codex.link import ANSWER_SECONDS, TITLE, UNSUPPORTED, Link, Refused
from sentinel_tui.agents.codex.models import efforts_of, offered_models
from sentinel_tui.agents.codex.thread import Thread
from sentinel_tui.agents.controls import Image, Offer
from sentinel_tui.agents.efforts import COMMON_EFFORTS, check_effort
from sentinel_tui.agents.protocol import AgentError, Host, Setup
from sentinel_tui.agents.system_prompt import GO_AHEAD
from sentinel_tui.agents.tasks import TaskSet
from sentinel_tui.agents.templates import offers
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
        self._turns = TurnMachine(TITLE, host, interrupt=self._interrupt, kill=self._kill, shut_down=self._shut_down)
        self._hooks = Hooks(setup, host, self._turns, lambda: self._main.id)
        self._calls = self._hooks.calls
        self._configuration = Configuration(setup, host, self._hooks)
        self._answers = TaskSet()
        self._is_planning = False

    async def start(self) -> str:
        setup = self._setup
        command, environment = await self._hooks.open()
        child = await Child.start(TITLE, command, setup.cwd, environment)
        link = self._link = Link(child, self._read, self._turns.fail)
        await link.greet()
        await self._configuration.load(link)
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
        skills = await list_skills(self._link, self._setup.cwd)
        return [*(Offer(skill["name"], skill["description"]) for skill in skills), *offers(COMMANDS)]

    async def set_planning(self, is_planning: bool) -> None:
        self._is_planning = is_planning

    async def complete(self, system: str, text: str) -> str:
        completion = Completion(self._setup, self._host, self._main.model, self._configuration.own, self._hooks.plan)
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
        options = await self._configuration.thread_options()
        if earlier := json.loads(self._setup.conversation or b"{}").get("thread"):
            try:
                opened = await self._link.request("thread/resume", threadId=earlier, excludeTurns=True, **options)
                return Thread(self._host, MAIN, opened, self._hooks.plan)
            except Refused as error:
                self._host.notify(f"{error}. It starts a new conversation.")
        return Thread(self._host, MAIN, await self._link.request("thread/start", **options), self._hooks.plan)

    def _read(self, message: Message) -> None:
        method, params = message["method"], message.get("params") or {}
        self._hooks.read(method, params)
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
        elif hasattr(self, "_main") and params.get("threadId") == self._main.id:
            self._main.read(method, params)
            self._calls.terminals.read(method, params)
            if method == "item/completed":
                self._calls.completed(params["item"])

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
