"""One Claude Code process. Every use of the SDK's private parts is here, and is why its version is pinned."""

import asyncio
import logging
import os
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, PermissionResultAllow, PermissionResultDeny
from claude_agent_sdk._internal.permissions import configure_can_use_tool
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport
from claude_agent_sdk.types import PermissionResult, ToolPermissionContext

from sentinel_tui.agents.child import EXIT_SECONDS, exit_cause, kill_marked, marked, with_error_lines
from sentinel_tui.agents.claude.launch import private_folder
from sentinel_tui.agents.claude.totals import Totals
from sentinel_tui.agents.controls import Image
from sentinel_tui.agents.protocol import Setup

Frame = dict[str, Any]
Permit = Callable[[str, str, Frame], Awaitable[Frame | str]]
"""From a call's id, tool and arguments to the arguments to run with, or the words of a refusal."""

_SET_BY_SDK = {"CLAUDE_AGENT_SDK_VERSION", "CLAUDE_CODE_ENTRYPOINT", "PWD"}

# With no handler at all, logging writes warnings to the terminal.
logging.getLogger("claude_agent_sdk").addHandler(logging.NullHandler())


class _Transport(SubprocessCLITransport):
    """The SDK's transport, with only the given environment and with messages handled in order."""

    def __init__(self, options: ClaudeAgentOptions, on_frame: Callable[[Frame], None]) -> None:
        super().__init__("", configure_can_use_tool(options))
        self._on_frame = on_frame

    def _build_command(self) -> list[str]:
        # The SDK adds all of this process's variables to those that it is given.
        strays = sorted(os.environ.keys() - self._options.env.keys() - _SET_BY_SDK)
        unsetting = []
        if strays:
            unsetting = ["/usr/bin/env", *(word for name in strays for word in ("-u", name))]
        return [*unsetting, *super()._build_command()]

    async def read_messages(self) -> AsyncIterator[Frame]:
        # The SDK queues messages but runs hooks at once. Taken here, a message is handled before any later hook.
        async for frame in super().read_messages():
            if frame.get("type", "").startswith("control_"):
                yield frame
            else:
                self._on_frame(frame)


class Connection:
    """Starts Claude Code, sends it requests, and ends it."""

    def __init__(
        self,
        setup: Setup,
        build_options: Callable[[Path], ClaudeAgentOptions],
        on_frame: Callable[[Frame], None],
        permit: Permit | None = None,
    ) -> None:
        """`build_options` is given a private folder, which lasts as long as the process."""

        async def can_use_tool(tool: str, arguments: Frame, context: ToolPermissionContext) -> PermissionResult:
            answer = await permit(context.tool_use_id or "", tool, arguments) if permit else "There are no tools."
            if isinstance(answer, str):
                return PermissionResultDeny(message=answer)
            return PermissionResultAllow(updated_input=answer)

        self._folder = private_folder(setup.environment)
        self._stderr: deque[str] = deque(maxlen=5)
        options = build_options(Path(self._folder.name))
        self._environment = marked(options.env)
        options = replace(options, env=self._environment, can_use_tool=can_use_tool, stderr=self._stderr.append)
        self._client = ClaudeSDKClient(options, _Transport(options, on_frame))

    async def open(self) -> Frame:
        """Returns what Claude Code says of itself."""
        await self._client.connect()
        return await self._client.get_server_info() or {}

    async def ended(self) -> str:
        """Waits for the process to end, and says why it did."""
        try:
            async for _ in self._client.receive_messages():
                pass
        except Exception as error:
            return self.explain(error)
        return "it exited"

    def explain(self, error: Exception) -> str:
        code = getattr(error, "exit_code", None)
        cause = str(error)
        if code is not None:
            cause = exit_cause(code)
        return with_error_lines(cause, self._stderr)

    async def send(self, prompt_id: str, text: str, *, as_text: bool, images: Sequence[Image] = ()) -> None:
        content: str | list[Frame] = text
        if images:
            content = [*map(_image_block, images), {"type": "text", "text": text or "See the image."}]

        async def message() -> AsyncIterator[Frame]:
            frame: Frame = {"type": "user", "uuid": prompt_id, "message": {"role": "user", "content": content}}
            if as_text:
                frame["client_composed"] = True
            yield frame

        await self._client.query(message())

    async def withdraw(self, prompt_id: str) -> None:
        """Takes a prompt out of the queue, if it is still there."""
        await self._request({"subtype": "cancel_async_message", "message_uuid": prompt_id})

    async def totals(self) -> Totals:
        """With a subscription login this also looks up the plan's limits, so it can be slow."""
        answer = await self._request({"subtype": "get_usage", "skip_behaviors": True, "detached": True})
        totals: Totals = answer["session"]["model_usage"]
        return totals

    async def model(self) -> str:
        """The model that its options, settings and environment come to."""
        settings = await self._request({"subtype": "get_settings"})
        return str(settings["applied"]["model"])

    async def models(self) -> list[Frame]:
        """Those of its own model menu, and the one in use."""
        return list((await self._request({"subtype": "list_models"}))["models"])

    async def set_model(self, name: str) -> None:
        """Claude Code tries a name that is not on its menu, with a request for one token."""
        await self._client.set_model(name)

    async def set_effort(self, level: str) -> str:
        """Returns the level then in force, since a variable or a policy can outrank this."""
        await self._request({"subtype": "apply_flag_settings", "settings": {"effortLevel": level}})
        return str((await self._request({"subtype": "get_settings"}))["applied"]["effort"])

    async def set_planning(self, is_planning: bool) -> None:
        await self._client.set_permission_mode("plan" if is_planning else "default")

    async def context(self) -> tuple[int, int]:
        """Its estimate of the tokens in use, and the size of the window. A summary makes no request."""
        answer = await self._request({"subtype": "get_context_usage", "detail": "summary"})
        return answer["totalTokens"], answer["rawMaxTokens"]

    async def settings(self) -> Frame:
        """Those in force now, from all their sources."""
        answer = await self._request({"subtype": "get_settings"})
        return dict(answer["effective"])

    async def ping(self) -> None:
        await self._client.get_mcp_status()

    async def interrupt(self) -> None:
        """Ends the turn, and drops the prompts that are queued. Background commands go on."""
        await self._request({"subtype": "interrupt", "cancel_queued": True})

    async def stop_task(self, task_id: str) -> None:
        # It may have just ended by itself.
        with suppress(Exception):
            await self._client.stop_task(task_id)

    def kill(self) -> None:
        kill_marked(self._environment)

    async def close(self, *, gently: bool) -> None:
        """Ends the process and all that it started. `gently` first lets it write out its conversation."""
        leaving = asyncio.create_task(self._client.disconnect())
        try:
            await asyncio.wait([leaving], timeout=EXIT_SECONDS if gently else 0)
        finally:
            await asyncio.to_thread(self.kill)
            self._folder.cleanup()
        with suppress(Exception):
            await leaving

    async def _request(self, request: Frame) -> Frame:
        if self._client._query is None:
            raise ConnectionError("Claude Code is not running")
        answer: Frame = await self._client._query._send_control_request(request)
        return answer


def _image_block(image: Image) -> Frame:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}
