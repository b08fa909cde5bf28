"""Codex as an Agent in Sentinel's screen: its turns and its controls."""

import asyncio
from collections.abc import Sequence
from functools import partial

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.commands import COMMANDS
from sentinel_tui.agents.codex.inputs import (
    answer_questions,
    command_input,
    image_input,
    list_skills,
    note_input,
    text_input,
)
from sentinel_tui.agents.codex.link import Refused
from sentinel_tui.agents.codex.models import efforts_of, offered_models
from sentinel_tui.agents.codex.server import CodexServer
from sentinel_tui.agents.codex.thread import Thread
from sentinel_tui.agents.controls import Image, Offer
from sentinel_tui.agents.efforts import COMMON_EFFORTS, check_effort
from sentinel_tui.agents.protocol import Host, Setup
from sentinel_tui.agents.system_prompt import GO_AHEAD
from sentinel_tui.agents.templates import offers
from sentinel_tui.policy.calls import MAIN


class CodexAgent(CodexServer):
    """The Agent protocol for Codex."""

    def __init__(self, setup: Setup, host: Host) -> None:
        super().__init__(setup, host)
        self._is_planning = False

    async def start(self) -> str:
        await self._start_server()
        await self._configuration.load(self._link)
        self._main = await self._open_conversation()
        self._host.note_pricing(tier=self._main.tier)
        if self._setup.effort:
            await self.set_effort(self._setup.effort)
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

    async def _run_prompt(self, text: str, notes: Sequence[str], images: Sequence[Image]) -> None:
        self._save_conversation()
        skills = await list_skills(self._link, self._setup.cwd) if text.startswith("/") else []
        inputs = [*map(note_input, notes), *map(image_input, images), *command_input(text, skills)]
        while inputs and not self._turns.is_stopped:
            await self._main.run(self._link, inputs, is_planning=self._is_planning)
            await self._end_turn()
            inputs = await self._answer_to_plan()

    async def _run_compaction(self) -> None:
        await self._main.compact(self._link)
        await self._end_turn()

    async def _end_turn(self) -> None:
        await self._finish_calls()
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
        if earlier := self._earlier_thread_id():
            try:
                opened = await self._link.request("thread/resume", threadId=earlier, excludeTurns=True, **options)
                return Thread(self._host, MAIN, opened, self._hooks.plan)
            except Refused as error:
                self._host.notify(f"{error}. It starts a new conversation.")
        return Thread(self._host, MAIN, await self._link.request("thread/start", **options), self._hooks.plan)

    def _take_request(self, request: Message) -> bool:
        if request["method"] != "item/tool/requestUserInput":
            return False
        self._answers.start(self._put_questions(request["id"], request["params"]["questions"]))
        return True

    def _take_notification(self, method: str, params: Message) -> None:
        if hasattr(self, "_main") and params.get("threadId") == self._main.id:
            self._main.read(method, params)

    async def _put_questions(self, number: object, questions: list[Message]) -> None:
        result = await answer_questions(self._host, questions)
        if not self._turns.is_stopped:
            self._link.child.send({"id": number, "result": result})
