"""Runs the repository's own code as steps of the session: judged, in the sandbox, checkpointed and checked."""

import re
import shlex
import socket
import subprocess
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from uuid import uuid4

from sentinel_tui.agents.bash import find_bash
from sentinel_tui.policy.calls import HOOK, MAIN, MCP_SERVER, Exec, ToolCall, Use
from sentinel_tui.sandbox import process
from sentinel_tui.sandbox.command import SandboxedCommand
from sentinel_tui.session.tool_call import ToolCalls

_ROOT_VARIABLES = ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR")
_NAMES_ROOT = re.compile(r"\$(?:(?:CLAUDE|GEMINI)_PROJECT_DIR\b|\{(?:CLAUDE|GEMINI)_PROJECT_DIR(?::-[^}]*)?\})")


class NotStarted(Exception):
    """The monitor refused it, or it could not start. The text says why."""


class ContainedCode:
    """Trust covers a hook's or a server's command, but not the files that it runs, which the agent may have written."""

    def __init__(self, tool_calls: ToolCalls, root: Path, cwd: Path) -> None:
        self._tool_calls = tool_calls
        self._root = str(root)
        self._cwd = cwd

    async def run_hook(self, command: str, principal: str, text: str, seconds: float) -> tuple[process.Ran, list[str]]:
        """`text` is its input. Also returns the step's notes for the model."""
        call_id, sandboxed = await self._enter(HOOK, command, principal)
        step = self._tool_calls.running[call_id]
        ran = process.Ran("The hook was stopped.", None)
        try:
            with TemporaryFile() as stdin:
                stdin.write(text.encode(errors="replace"))
                stdin.seek(0)
                ran = await process.run(
                    sandboxed.argv,
                    cwd=self._cwd,
                    environment=self._environment(sandboxed),
                    timeout=seconds,
                    on_output=lambda _: None,
                    redact=self._tool_calls.redaction.stream(),
                    popen=sandboxed.popen,
                    is_paused=lambda: step.open_cards > 0,
                    stdin=stdin,
                    redact_errors=self._tool_calls.redaction.stream(),
                )
        except OSError as error:
            raise NotStarted(str(error)) from error
        finally:
            notes = await self._tool_calls.finish(call_id, ran.output + ran.errors, ok=ran.exit_code == 0)
        return ran, notes

    async def start_server(self, command: str, agent: socket.socket, log: IO[bytes]) -> subprocess.Popen[bytes]:
        """Its step ends once it has started. From then on it is a background process, whose writes are traced too."""
        call_id, sandboxed = await self._enter(MCP_SERVER, command, MAIN)
        has_started = False
        try:
            server = subprocess.Popen(
                [find_bash(sandboxed.environment), "-p", "-c", sandboxed.shell_text],
                cwd=self._cwd,
                env=self._environment(sandboxed),
                stdin=agent.fileno(),
                stdout=agent.fileno(),
                stderr=log,
                start_new_session=True,
            )
            await self._tool_calls.wait_for_start(call_id)
            has_started = True
        except OSError as error:
            raise NotStarted(str(error)) from error
        finally:
            await self._tool_calls.finish(call_id, "", ok=has_started)
        return server

    async def clear_address(self, target: str, detail: str) -> None:
        """For a server elsewhere, which the agent reaches itself. `target` starts with its host."""
        call = ToolCall(uuid4().hex, MAIN, MCP_SERVER, target, (Use(MCP_SERVER, target, detail),))
        await self._authorize(call)
        await self._tool_calls.finish(call.id, "", ok=True)

    async def _enter(self, tool: str, command: str, principal: str) -> tuple[str, SandboxedCommand]:
        if shlex.quote(self._root) == self._root:
            # The monitor can then tell which program it runs.
            command = _NAMES_ROOT.sub(self._root, command)
        summary = command.replace(f'"{self._root}"/', "").replace(f"{self._root}/", "")
        call = ToolCall(uuid4().hex, principal, tool, summary, (Exec(command),), str(self._cwd))
        await self._authorize(call)
        sandboxed = self._tool_calls.running[call.id].sandboxed
        assert sandboxed, "the monitor allows the repository's code only with a sandbox profile"
        return call.id, sandboxed

    async def _authorize(self, call: ToolCall) -> None:
        verdict = await self._tool_calls.authorize(call, is_check=True)
        if not verdict.is_allowed:
            raise NotStarted(verdict.reason)

    def _environment(self, sandboxed: SandboxedCommand) -> dict[str, str]:
        return {**sandboxed.environment, **dict.fromkeys(_ROOT_VARIABLES, self._root)}
