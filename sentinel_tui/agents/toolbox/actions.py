"""Turns a tool's arguments into effects for the monitor, and into the work to do once they are allowed."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Struct

from sentinel_tui.agents.edits import replaced, styled_like
from sentinel_tui.agents.protocol import Host, Setup
from sentinel_tui.agents.toolbox.files import Target
from sentinel_tui.agents.toolbox.tools import (
    DEFAULT_TIMEOUT,
    MAX_TIMEOUT,
    Arguments,
    BashArguments,
    EditArguments,
    ReadArguments,
    SubagentArguments,
    WriteArguments,
)
from sentinel_tui.clipping import clipped
from sentinel_tui.policy.calls import Effect, Exec, Read, Write


class ToolResult(Struct, frozen=True):
    """What the model gets back from a tool."""

    output: str
    ok: bool = True


class Action(Struct, frozen=True):
    """A planned tool call: its effects, and how to carry it out."""

    summary: str
    effects: tuple[Effect, ...]
    run: Callable[[str], Awaitable[ToolResult]]
    """Takes the id of the allowed call. May raise OSError or ValueError."""

    async def attempt(self, call_id: str, host: Host) -> ToolResult:
        """Runs it, words those errors for the model, and blanks the secrets that it may not see."""
        try:
            outcome = await self.run(call_id)
        except (OSError, ValueError) as error:
            outcome = ToolResult(f"{self.summary}: {getattr(error, 'strerror', None) or error}", ok=False)
        return ToolResult(host.redact(outcome.output), outcome.ok)


async def plan(
    arguments: Arguments,
    setup: Setup,
    host: Host,
    max_chars: int,
    delegate: Callable[[SubagentArguments], Awaitable[ToolResult]],
) -> Action:
    """`max_chars` is the most characters that the result may have."""
    match arguments:
        case ReadArguments():
            return read_action(arguments, setup, max_chars)
        case WriteArguments() | EditArguments():
            return await change_action(arguments, setup)
        case BashArguments():
            return bash_action(arguments, host, max_chars)
        case SubagentArguments():
            return Action(f"{arguments.role}: {arguments.task}", (), lambda _: delegate(arguments))


def read_action(arguments: ReadArguments, setup: Setup, max_chars: int) -> Action:
    target = _target(arguments.path, setup)

    async def run(call_id: str) -> ToolResult:
        return ToolResult(await asyncio.to_thread(target.page, arguments.offset or 1, arguments.limit or 0, max_chars))

    return Action(arguments.path, (Read(str(target.named)),), run)


async def change_action(arguments: WriteArguments | EditArguments, setup: Setup) -> Action:
    target = _target(arguments.path, setup)
    before, after, problem = None, None, None
    try:
        before = await asyncio.to_thread(target.content)
        after = _changed(before, arguments)
    except (OSError, ValueError) as error:
        # Held back until the call is allowed: even "not found" tells something of a file's content.
        problem = error

    async def run(call_id: str) -> ToolResult:
        if after is None:
            raise problem or ValueError
        # Not in a thread: neither an interrupt nor another sub-agent may come between the check and the write.
        target.replace(before, after.encode())
        return ToolResult(f"{'Created' if before is None else 'Changed'} {arguments.path}.")

    write = Write(str(target.named), after)
    if isinstance(arguments, EditArguments):
        return Action(arguments.path, (Read(write.path), write), run)
    return Action(arguments.path, (write,), run)


def bash_action(arguments: BashArguments, host: Host, max_chars: int) -> Action:
    timeout = min(arguments.timeout or DEFAULT_TIMEOUT, MAX_TIMEOUT)

    async def run(call_id: str) -> ToolResult:
        result = await host.run_command(call_id, timeout)
        # Blanked first, since a secret that is cut in two is no longer found.
        output = clipped(host.redact(result.output), max_chars)
        if result.exit_code == 0:
            return ToolResult(output if output.strip() else "[No output.]")
        if result.exit_code is None:
            ending = f"Timed out after {timeout:g} seconds"
        else:
            ending = f"Exit code {result.exit_code}"
        return ToolResult(f"{output.rstrip()}\n[{ending}.]".lstrip("\n"), ok=False)

    return Action(arguments.command, (Exec(arguments.command),), run)


def _target(path: str, setup: Setup) -> Target:
    return Target.find(path, setup.cwd, setup.environment.get("HOME"))


def _changed(before: bytes | None, arguments: WriteArguments | EditArguments) -> str:
    if isinstance(arguments, WriteArguments):
        return styled_like((before or b"").decode(errors="replace"), arguments.content)
    if before is None:
        raise ValueError("There is no such file. Use write to create one.")
    try:
        text = before.decode()
    except UnicodeDecodeError:
        raise ValueError("It is not UTF-8 text, and an edit would damage it.") from None
    return replaced(text, arguments.old, arguments.new, everywhere=bool(arguments.everywhere))
