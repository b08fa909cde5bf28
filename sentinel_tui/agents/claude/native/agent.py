"""Claude Code as a NativeAgent: starting it on the person's terminal, and ending it."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

from sentinel_tui.agents.claude import errors, launch
from sentinel_tui.agents.claude.calls import Calls, Details, hook_output
from sentinel_tui.agents.claude.conversation import Conversation
from sentinel_tui.agents.claude.metering import Meter
from sentinel_tui.agents.claude.native import program
from sentinel_tui.agents.claude.native.cards import reply_to
from sentinel_tui.agents.claude.native.hooks import Hooks
from sentinel_tui.agents.claude.native.prompts import Prompts
from sentinel_tui.agents.claude.native.screen import CannotAsk, Screen
from sentinel_tui.agents.claude.native.turns import ScreenTurns
from sentinel_tui.agents.claude.native.waits import Waits
from sentinel_tui.agents.claude.plugin import Plugin
from sentinel_tui.agents.claude.requests import plain_name
from sentinel_tui.agents.instructions import instruction_text
from sentinel_tui.agents.native import NativeHost, PlainCard, Reply
from sentinel_tui.agents.own_sandbox import claude_has_one
from sentinel_tui.agents.protocol import AgentError, Setup
from sentinel_tui.agents.tasks import TaskSet
from sentinel_tui.agents.terminal_program import TerminalProgram
from sentinel_tui.policy.calls import MAIN, ToolCall, Write

CHECK_IN_SECONDS = 10
"""From when Claude Code shows its prompt. Before that it may be asking the person to log in."""
LOOK_SECONDS = 0.5


class NativeClaudeAgent:
    """The NativeAgent protocol for Claude Code."""

    program_name: ClassVar[str] = "claude"
    refused_arguments: ClassVar[Mapping[str, str]] = program.REFUSED_ARGUMENTS

    def __init__(self, setup: Setup, host: NativeHost) -> None:
        self._setup = setup
        self._host = host
        self._conversation = Conversation(host, setup.conversation)
        self._screen = Screen()
        self._waits = Waits()
        self._turns = ScreenTurns(host, self._screen, self._kill)
        self._meter = Meter(host, is_stopped=lambda: self._turns.is_stopped, on_refusal=self._turns.refused)
        self._calls = Calls(setup, host, self._turns, self._meter, self._conversation.todos, self._settings)
        self._prompts = Prompts(host, self._screen, self._turns, self._waits)
        self._hooks = Hooks(host, self._calls, self._meter, self._turns, self._prompts, self._waits, self._conversation)
        self._plugin = Plugin(
            self._meter.handlers()
            | self._screen.handlers()
            | self._prompts.handlers()
            | self._hooks.handlers()
            | {
                "blank": self._calls.blanking.blank,
                "check_in": self._check_in,
                "unloaded": self._unloaded,
                "backstop": self._backstop,
            }
        )
        self._checked_in = asyncio.Event()
        self._tasks = TaskSet()
        self._folder: TemporaryDirectory[str] | None = None
        self._program: TerminalProgram | None = None
        self._keeps_own_sandbox = False
        self._users_plugins: list[str] = []

    @staticmethod
    def bundled_program() -> str | None:
        path = launch.bundled_program()
        return str(path) if path else None

    check_program = staticmethod(program.why_unusable)

    async def start(self) -> str:
        setup = self._setup
        instructions = self._hooks.instructions = await asyncio.to_thread(
            instruction_text, setup.root, setup.cwd, "claude", setup.may_read
        )
        await self._plugin.open()
        self._keeps_own_sandbox = claude_has_one(setup.environment) and not await self._host.has_sandbox()
        if self._conversation.id and not program.has_conversation(setup.environment, self._conversation.id):
            self._host.notify(errors.CONVERSATION_GONE)
            self._conversation.forget()
        self._folder = launch.private_folder(setup.environment)
        command, environment = program.command_line(
            setup,
            instructions,
            self._plugin,
            self._conversation.id,
            Path(self._folder.name),
            keeps_own_sandbox=self._keeps_own_sandbox,
        )
        self._program = await TerminalProgram.start(errors.TITLE, command, setup.cwd, environment)
        try:
            await self._program.wait_for_check_in(self._check_in_or_fail(self._program.process.pid), None, "")
        except AgentError:
            await self._program.close()
            raise
        if setup.first_prompt:
            self._tasks.start(self._prompts.send_first(setup.first_prompt))
        return plain_name(self._hooks.model)

    async def exited(self) -> int:
        assert self._program
        return await self._program.exited()

    async def follow_turn(self) -> None:
        try:
            await self._turns.follow()
        finally:
            await self._meter.settle(MAIN)
            await self._calls.checkpointed()

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[object] = ()) -> None:
        self._prompts.send(text, notes)
        await self.follow_turn()

    async def show_card(self, card: PlainCard) -> Reply | None:
        try:
            return await reply_to(card, self._screen.ask)
        except CannotAsk as failure:
            self.show_notice(f"Claude Code cannot show this card ({failure}).")
            return None

    def show_status(self, text: str) -> None:
        # Claude Code names the plugin itself.
        self._screen.show_status(text.removeprefix("Sentinel · "))

    def show_notice(self, text: str) -> None:
        self._screen.show_notice(text)

    async def complete(self, system: str, text: str) -> str:
        # The SDK is slow to import.
        await asyncio.to_thread(import_module, "sentinel_tui.agents.claude.completion")
        from sentinel_tui.agents.claude.completion import Completion

        completion = Completion(
            self._setup, self._host, self._hooks.model, system, is_held=True, users_plugins=self._users_plugins
        )
        return await self._tasks.start(completion.answer(text))

    async def close(self) -> None:
        self._turns.close()
        try:
            if self._program:
                await self._program.close()
            await self._tasks.cancel_and_wait()
        finally:
            self._waits.close()
            self._plugin.close()
            self._meter.close()
            self._hooks.background.close()
            if self._folder:
                self._folder.cleanup()
        await self._calls.close()

    async def _check_in_or_fail(self, pid: int) -> None:
        waited = 0.0
        while waited < CHECK_IN_SECONDS:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._checked_in.wait(), LOOK_SECONDS)
                return
            if program.shows_prompt(self._setup.environment, pid):
                waited += LOOK_SECONDS
        raise errors.no_plugin()

    async def _check_in(self, about: Details) -> None:
        self._hooks.model = about["model"]
        self._users_plugins = about["plugins"]
        self._meter.can_cap = not about["signs_requests"]
        self._screen.redraw()
        self._checked_in.set()

    async def _unloaded(self, _: None) -> None:
        self._turns.fail(errors.no_plugin())

    async def _backstop(self, event: Details) -> Details | None:
        """None refuses."""
        if event["hook_event_name"] == "UserPromptSubmit":
            return {} if self._prompts.confirm() else None
        # In plan mode the plugin cannot allow what is not a plain read.
        call = self._calls.find(event["tool_name"], event["tool_input"])
        if call is None:
            return None
        if event.get("permission_mode") == "plan" and _edits_more_than_plan(call):
            return {}
        return hook_output("PermissionRequest", decision={"behavior": "allow"})

    async def _settings(self) -> Details:
        return {"sandbox": {"enabled": self._keeps_own_sandbox}}

    def _kill(self) -> None:
        if self._program:
            self._program.kill()


def _edits_more_than_plan(call: ToolCall) -> bool:
    return any(isinstance(effect, Write) and not Path(effect.path).match("plans/*.md") for effect in call.effects)
