"""Pi in its own screen, as the supervisor sees it."""

import asyncio
import subprocess
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import msgspec

from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.channel import Channel
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.native import NativeHost, PlainCard, Reply
from sentinel_tui.agents.pi.link import ANSWER_SECONDS, ONLY_SENTINEL, TITLE, conversation_id, own_folder
from sentinel_tui.agents.protocol import Setup
from sentinel_tui.agents.terminal_program import TerminalProgram
from sentinel_tui.agents.toolbox.prompts import workspace_text

if TYPE_CHECKING:
    from sentinel_tui.agents.pi.screen import ScreenWorker

EXTENSION = Path(__file__).with_name("screen.ts")
CHECK_IN_SECONDS = 20


class NativePi:
    """The NativeAgent protocol for Pi."""

    program_name: ClassVar[str] = "pi"
    refused_arguments: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("--extension", "-e"), "an extension can act without a tool call"),
        **dict.fromkeys(("--approve", "-a"), "it loads a folder's own extensions"),
        **dict.fromkeys(("--tools", "-t"), "it turns on Pi's own tools"),
        **dict.fromkeys(("--print", "-p", "--mode", "--export"), "it leaves no screen for cards"),
        **dict.fromkeys(
            (
                "--continue",
                "-c",
                "--resume",
                "-r",
                "--session",
                "--session-id",
                "--session-dir",
                "--no-session",
                "--fork",
            ),
            "Sentinel chooses the conversation, with its own --resume",
        ),
    }
    _program: TerminalProgram
    _main: "ScreenWorker"

    def __init__(self, setup: Setup, host: NativeHost) -> None:
        self._setup = setup
        self._host = host
        self._channel = Channel(self._receive)
        self._has_worker = asyncio.Event()

    @staticmethod
    def bundled_program() -> str | None:
        return None

    @staticmethod
    def check_program(program: str, environment: Mapping[str, str]) -> str:
        try:
            version = subprocess.check_output(
                [program, "--version"],
                cwd=own_folder(environment),
                env=environment,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                text=True,
                timeout=ANSWER_SECONDS,
            )
        except (OSError, subprocess.SubprocessError):
            return "it does not give its version"
        return f"it is older than {AGENTS['pi'].tested_version}" if AGENTS["pi"].is_outdated(version.strip()) else ""

    async def start(self) -> str:
        setup, folder = self._setup, own_folder(self._setup.environment)
        await self._channel.open()
        environment = {**setup.environment, "SENTINEL_CHANNEL": str(self._channel.path)}
        self._program = await TerminalProgram.start(TITLE, self._command(folder), folder, environment)
        # The tools are slow to import, so Pi starts meanwhile.
        screen = await asyncio.to_thread(import_module, "sentinel_tui.agents.pi.screen")
        workspace = await asyncio.to_thread(workspace_text, setup)
        self._main = screen.ScreenWorker(setup, self._host, self._program, workspace)
        self._has_worker.set()
        await self._program.wait_for_check_in(self._main.checked_in.wait(), CHECK_IN_SECONDS, "Update Pi.")
        self._channel.seal()
        if setup.first_prompt:
            self._main.link.tell("type", text=setup.first_prompt)
        return str(self._main.replies.model.get("id", ""))

    async def exited(self) -> int:
        return await self._program.exited()

    async def follow_turn(self) -> None:
        await self._main.follow_turn()

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[object] = ()) -> None:
        await self._main.turn(text, notes)

    async def complete(self, system: str, text: str) -> str:
        return await self._main.complete(system, text)

    async def show_card(self, card: PlainCard) -> Reply:
        try:
            reply = await self._main.link.request("card", card=msgspec.to_builtins(card))
        finally:
            self._main.link.tell("close_card")
        return Reply(reply.get("value", card.dismissal), reply.get("text", ""))

    def show_status(self, text: str) -> None:
        self._main.link.tell("status", text=text)

    def show_notice(self, text: str) -> None:
        self._main.link.tell("notice", text=text)

    async def close(self) -> None:
        if hasattr(self, "_program"):
            await self._program.close()
        if hasattr(self, "_main"):
            await self._main.close()
        await self._channel.close()

    def _command(self, folder: Path) -> list[str]:
        setup = self._setup
        # Without the extension Pi then has no tool at all.
        command = [*setup.command, *ONLY_SENTINEL, "--no-builtin-tools", "--extension", str(EXTENSION)]
        command += ["--session-dir", str(folder), "--session-id", conversation_id(setup)]
        if setup.model:
            command += ["--model", setup.model]
        if setup.effort:
            command += ["--thinking", setup.effort]
        if prompts := setup.agent_setup.path(".pi/prompts"):
            command += ["--prompt-template", str(prompts)]
        return [*command, *setup.arguments]

    async def _receive(self, message: Message) -> object:
        await self._has_worker.wait()
        return await self._main.link.receive(message["kind"], message.get("details", {}))
