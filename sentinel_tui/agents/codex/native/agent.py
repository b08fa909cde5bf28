"""Codex as a NativeAgent: starting its screen, answering the screen's requests, and following the turns they start."""

import asyncio
import shlex
from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

from msgspec import Struct

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex import settings
from sentinel_tui.agents.codex.inputs import note_input, text_input
from sentinel_tui.agents.codex.labels import label
from sentinel_tui.agents.codex.link import ANSWER_SECONDS, TITLE, Refused
from sentinel_tui.agents.codex.native import arguments, prompts, requests
from sentinel_tui.agents.codex.native.display import Display, as_written, new_turn, without_our_hooks
from sentinel_tui.agents.codex.native.screen_link import TOKEN, ScreenLink
from sentinel_tui.agents.codex.server import CodexServer
from sentinel_tui.agents.codex.thread import Thread, chooses_planning
from sentinel_tui.agents.native import NativeHost, PlainCard, Reply
from sentinel_tui.agents.protocol import AgentError, Setup
from sentinel_tui.agents.tasks import TaskSet
from sentinel_tui.agents.terminal_program import TerminalProgram
from sentinel_tui.policy.calls import MAIN

_QUESTIONS = ("item/tool/requestUserInput", "mcpServer/elicitation/request")


class Held(Struct):
    """A turn that the screen asked for."""

    thread: Thread
    turn: Message
    fields: Message | None
    """For `turn/start`. None is a compaction."""
    notes: Sequence[str] = ()


class NativeCodex(CodexServer):
    """The NativeAgent protocol for Codex."""

    program_name: ClassVar[str] = "codex"
    refused_arguments: ClassVar[Mapping[str, str]] = arguments.REFUSED

    _host: NativeHost
    _program: TerminalProgram
    _greeting: asyncio.Task[Message]
    _loading: asyncio.Task[None]

    def __init__(self, setup: Setup, host: NativeHost) -> None:
        super().__init__(setup, host)
        self._screen = ScreenLink(self._answer)
        self._display = Display(self._screen)
        self._threads: dict[str, Thread] = {}
        self._has_connected, self._has_thread = asyncio.Event(), asyncio.Event()
        self._starting, self._submitting = TaskSet(), TaskSet()
        self._released: asyncio.Future[Held | None] | None = None

    @staticmethod
    def bundled_program() -> str | None:
        return settings.program()

    @staticmethod
    def check_program(program: str, environment: Mapping[str, str]) -> str:
        return "its screen must be of the same build as the server that Sentinel supervises"

    async def start(self) -> str:
        setup = self._setup
        arguments.check_settings(setup.arguments)
        self._greeting = self._starting.start(self._start_server())
        self._loading = self._starting.start(self._load())
        command = [*setup.command, *await self._resuming(), "--remote", await self._screen.open()]
        command += ["--remote-auth-token-env", TOKEN, *settings.screen_options(setup), *setup.arguments]
        if setup.first_prompt:
            command += ["--", setup.first_prompt]
        environment = {**setup.environment, TOKEN: self._screen.token}
        self._program = await TerminalProgram.start(TITLE, command, setup.cwd, environment)
        checked_in = asyncio.gather(self._loading, self._has_connected.wait())
        await self._program.wait_for_check_in(checked_in, ANSWER_SECONDS, "Check that `codex` starts by itself.")
        self._turns.ready()
        return setup.model or self._configuration.own.get("model") or ""

    async def exited(self) -> int:
        return await self._program.exited()

    async def follow_turn(self) -> None:
        self._released = asyncio.get_running_loop().create_future()
        await self._turns.run(partial(self._run_released, self._released))

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[object] = ()) -> None:
        await self._has_thread.wait()
        held = Held(self._threads[self._display.thread_id], new_turn(), {"input": [text_input(text)]}, notes)
        await self._turns.run(partial(self._run, held))

    async def show_card(self, card: PlainCard) -> Reply | None:
        await self._has_thread.wait()
        return await prompts.show_card(self._screen, self._display.thread_id, card)

    def show_status(self, text: str) -> None:
        self._display.show_status(text)

    def show_notice(self, text: str) -> None:
        self._display.show_notice(text)

    async def _load(self) -> None:
        await self._greeting
        await self._configuration.load(self._link)

    async def _resuming(self) -> list[str]:
        if earlier := self._earlier_thread_id():
            await self._greeting
            try:
                await self._link.request("thread/read", threadId=earlier)
                return ["resume", earlier]
            except Refused as error:
                self._host.notify(f"{error}. It starts a new conversation.")
        return []

    async def _answer(self, request: Message) -> Message:
        method, params = request["method"], request.get("params") or {}
        greeting = await asyncio.shield(self._greeting)
        match method:
            case "initialize":
                self._has_connected.set()
                result = greeting
            case "hooks/list":
                result = without_our_hooks(await self._link.request(method, **params))
            case "thread/start" | "thread/resume" | "thread/fork":
                result = as_written(await self._open_conversation(method, params))
            case "thread/settings/update" if requests.changes_permissions(params):
                raise AgentError("Sentinel decides what runs here.", "Start it with --ask or --write to change that.")
            case "thread/settings/update":
                result = await self._link.request(method, **requests.allowed_fields(method, params))
                if chooses_planning(params):
                    self._host.note_planning(is_on=True)
            case "turn/start":
                fields = requests.allowed_fields(method, params)
                result = {"turn": self._hold(params, requests.message_text(params), fields)}
            case "review/start":
                text = requests.review_prompt(params["target"])
                turn = self._hold(params, text, {"input": [text_input(text)]}, is_typed=False)
                result = {"turn": turn, "reviewThreadId": params["threadId"]}
            case "thread/compact/start":
                self._hold(params, "/compact", None, is_typed=False)
                result = {}
            case "turn/steer":
                result = await self._steer(params)
            case "turn/interrupt":
                await self._stop(params)
                result = {}
            case "thread/shellCommand":
                result = await self._link.request(method, **params | {"command": self._blanking(params["command"])})
            case _ if requests.is_passed(method):
                return dict(as_written(await self._link.pass_on(method, request.get("params"))))
            case _:
                raise AgentError(f"This is switched off under Sentinel, which cannot supervise it ({method}).")
        return {"result": result}

    async def _open_conversation(self, method: str, params: Message) -> Message:
        if params.get("ephemeral"):
            raise AgentError("Sentinel cannot count the cost of a conversation that is not saved.", "Use /fork.")
        await asyncio.shield(self._loading)
        options = await self._configuration.thread_options()
        opened = await self._link.request(method, **requests.opening(method, params, options))
        thread = self._threads.setdefault(opened["thread"]["id"], Thread(self._host, MAIN, opened, self._hooks.plan))
        if not self._turns.has_turn:
            self._use(thread)
        # Once the screen has had the answer, and so knows the conversation.
        asyncio.get_running_loop().call_soon(self._display.follow, thread.id)
        self._has_thread.set()
        return opened

    def _blanking(self, command: str) -> str:
        """Text that runs the person's `!command`, whose output the model reads. It starts with what they typed."""
        in_their_shell = shlex.join(["exec", self._setup.environment.get("SHELL", "/bin/sh"), "-c", command])
        _, runner = self._hooks.relay.hold(in_their_shell, lambda _: None)
        return f": {shlex.quote(command)}; {runner} {label(command)}"

    def _use(self, thread: Thread) -> None:
        self._main = thread
        self._host.note_model(thread.model)
        self._host.note_pricing(tier=thread.tier)
        self._host.note_planning(is_on=thread.is_planning)

    def _thread_of(self, params: Message) -> Thread:
        if params["threadId"] not in self._threads:
            raise AgentError("Sentinel did not open this conversation.", "Open it with /resume.")
        return self._threads[params["threadId"]]

    def _hold(self, params: Message, text: str, fields: Message | None, *, is_typed: bool = True) -> Message:
        """The screen is answered at once, since it shows no card while it waits for that."""
        held = Held(self._thread_of(params), new_turn(), fields)
        held.thread.note_choices(fields or {})
        if not self._turns.has_turn:
            self._use(held.thread)
        self._display.follow(held.thread.id)
        self._submitting.start(self._submit(held, text, requests.typed_part(text) if is_typed else ""))
        return held.turn

    async def _submit(self, held: Held, text: str, typed: str) -> None:
        try:
            release = await self._host.submit(text, typed)
        except asyncio.CancelledError:
            self._display.end_held_turn(held.thread.id, held.turn)
            raise
        held.notes = release.notes
        if release.refusal or not self._hand_over(held):
            self._display.end_held_turn(held.thread.id, held.turn, release.refusal)

    def _hand_over(self, held: Held | None) -> bool:
        """Whether `follow_turn` was still waiting."""
        if self._released is None or self._released.done():
            return False
        self._released.set_result(held)
        return True

    async def _run_released(self, released: asyncio.Future[Held | None]) -> None:
        if held := await released:
            await self._run(held)

    async def _run(self, held: Held) -> None:
        thread = held.thread
        self._use(thread)
        await thread.idle.wait()  # The person's own `!command` is a turn too.
        if self._turns.is_stopped:
            self._display.end_held_turn(thread.id, held.turn)
            return
        self._save_conversation()
        if held.fields is None:
            await thread.compact(self._link)
        else:
            inputs = [*map(note_input, held.notes), *held.fields["input"]]
            await thread.start_turn(self._link, {**held.fields, "input": inputs})
        if isinstance(thread.problem, Refused):
            self._display.end_held_turn(thread.id, held.turn, str(thread.problem))
        if thread.proposed_plan:
            self._host.said(MAIN, thread.proposed_plan)
        await self._finish_calls()

    async def _steer(self, params: Message) -> Message:
        thread, text = self._thread_of(params), requests.message_text(params)
        if not (self._turns.is_running and thread is self._main and thread.turn):
            # At these words, the screen sends the message as a new turn.
            raise AgentError("no active turn to steer")
        release = await self._host.submit(text, requests.typed_part(text), during_turn=True)
        if release.refusal:
            raise AgentError(release.refusal)
        fields = requests.allowed_fields("turn/steer", params)
        fields["input"] = [*map(note_input, release.notes), *fields["input"]]
        return await self._link.request("turn/steer", **fields, threadId=thread.id, expectedTurnId=thread.turn)

    async def _stop(self, params: Message) -> None:
        thread = self._thread_of(params)
        self._submitting.cancel()
        if self._turns.has_turn and thread is self._main:
            self._turns.halt()
            self._host.interrupted()
        elif thread.turn:
            await self._link.request("turn/interrupt", threadId=thread.id, turnId=thread.turn)

    def _take_request(self, request: Message) -> bool:
        if request["method"] not in _QUESTIONS:
            return False
        self._answers.start(self._put_to_person(request))
        return True

    async def _put_to_person(self, request: Message) -> None:
        reply = await self._screen.ask(request)
        if not self._turns.is_stopped:
            self._link.child.send(reply)

    def _take_notification(self, method: str, params: Message) -> None:
        self._display.pass_on(method, params)
        if thread := self._threads.get(params.get("threadId", "")):
            thread.read(method, params)

    async def _interrupt(self) -> None:
        self._hand_over(None)
        await super()._interrupt()

    async def _shut_down(self) -> None:
        self._hand_over(None)
        await self._starting.cancel_and_wait()
        await self._submitting.cancel_and_wait()
        if hasattr(self, "_program"):
            await self._program.close()
        await self._screen.close()
        await super()._shut_down()
