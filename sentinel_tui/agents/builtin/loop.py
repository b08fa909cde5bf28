"""One principal's loop: ask the model, put each call to the monitor, act, and go round again."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from uuid import uuid4

from pydantic_ai.messages import ModelResponse, ToolCallPart

from sentinel_tui.agents.blanks import overwrite_refusal
from sentinel_tui.agents.builtin.client import ModelClient
from sentinel_tui.agents.builtin.compaction import compact, is_full
from sentinel_tui.agents.builtin.conversation import Conversation
from sentinel_tui.agents.builtin.errors import ContextFull
from sentinel_tui.agents.controls import Image
from sentinel_tui.agents.open_calls import refuse_allowed, unjudged_call
from sentinel_tui.agents.protocol import AgentError, ConversationError, Host, Setup
from sentinel_tui.agents.system_prompt import GAVE_UP, SUBAGENT
from sentinel_tui.agents.toolbox import prompts, tools
from sentinel_tui.agents.toolbox.actions import Action, ToolResult, plan
from sentinel_tui.agents.toolbox.main_tools import MAIN_TOOLS, MainArguments, MainTools
from sentinel_tui.agents.waiting_messages import WaitingMessages
from sentinel_tui.clipping import clipped
from sentinel_tui.policy.calls import MAIN, ToolCall

MAX_DEPTH = 3
"""Levels of sub-agents beneath the main agent."""
SIDE_BY_SIDE = 6
MAX_WASTED_REPLIES = 4
MAX_OUTPUT, MIN_OUTPUT = 30_000, 2000
"""Characters of one tool result."""


class _Stopped(Exception):
    """A refusal that ends the whole turn, from any depth."""


class _GaveUp(Exception):
    """A refusal that ends one sub-agent."""


def _flaw(response: ModelResponse) -> tuple[str, str] | None:
    """Why a whole reply is of no use, for the person and for the model."""
    if response.finish_reason == "length":
        return "The reply reached its output limit. No tool call in it was run.", prompts.CUT_OFF
    if response.finish_reason == "error":
        return "The server could not read the model's reply. No tool call in it was run.", prompts.MALFORMED
    if not (response.tool_calls or (response.text or "").strip()):
        return "The model's reply was empty.", prompts.EMPTY
    return None


class ToolLoop:
    """Runs the main agent or one sub-agent."""

    def __init__(
        self,
        client: ModelClient,
        setup: Setup,
        host: Host,
        workspace: str,
        messages: WaitingMessages,
        main_tools: MainTools,
        *,
        principal: str = MAIN,
        role: str = "",
        depth: int = 0,
    ) -> None:
        self.client = client
        self._tools = tools.TOOLS | MAIN_TOOLS if principal == MAIN else tools.TOOLS
        offered = tools.definitions(setup.roles, delegates=depth < MAX_DEPTH, known=self._tools)
        if principal == MAIN:
            system = prompts.main_text(setup, workspace)
        else:
            system = f"{role}\n\n{workspace}"
        self.conversation = Conversation(client.name, system, offered)
        self._setup = setup
        self._host = host
        self._workspace = workspace
        self._messages = messages
        self._main_tools = main_tools
        self._principal = principal
        self._depth = depth
        self._max_chars = max(MIN_OUTPUT, min(MAX_OUTPUT, (client.window or 2 * MAX_OUTPUT) // 2))
        self._slots = asyncio.Semaphore(SIDE_BY_SIDE)

    async def turn(self, text: str, notes: Sequence[str], images: Sequence[Image]) -> None:
        for note in notes:
            self.conversation.say(prompts.from_sentinel(note))
        for image in images:
            self.conversation.show(image)
        try:
            with suppress(_Stopped):
                await self.work(text)
        except AgentError as error:
            # Kept, an image that the model cannot take would fail every later turn too.
            if not error.transient and self.conversation.withdraw_images():
                self._host.notify("The images were left out of the conversation.")
                self.save()
            raise

    async def compact_now(self, instructions: str) -> None:
        if not self.conversation.has_replies:
            self._host.notify("There is nothing to compact yet.")
            return
        # Its turn is over, so the notes alone speak of it.
        self.conversation.task = ""
        await compact(self.conversation, self.client, self._principal, instructions)
        self.save()
        self._host.notify("The conversation is now a summary.")

    async def work(self, task: str) -> str:
        """Runs until the model has no more calls, and returns its last words."""
        self.conversation.set_task(task)
        wasted = 0
        try:
            while wasted < MAX_WASTED_REPLIES:
                self.save()
                if self._messages.has_any and self._principal != MAIN:
                    return prompts.OVERTAKEN
                response = await self._next_reply()
                if response.finish_reason == "content_filter":
                    raise self._declined(response)
                calls = self.conversation.add_reply(response)
                if flaw := _flaw(response):
                    self._host.notify(flaw[0])
                    self.conversation.close_calls("Not run.")
                    self.conversation.say(prompts.from_sentinel(flaw[1]))
                    wasted += 1
                elif calls:
                    self.save()
                    is_valid = await self._perform_all(calls)
                    if is_valid:
                        wasted = 0
                    else:
                        wasted += 1
                elif not (self._messages.has_any and self._principal == MAIN):
                    return response.text or ""
        finally:
            self.conversation.close_calls()
            self.save()
        raise ConversationError(
            f"{wasted} replies in a row from {self.client.name} were cut off, were empty or held no valid tool call.",
            "Ask for a smaller step, or choose another model with --model.",
        )

    def _declined(self, response: ModelResponse) -> AgentError:
        # Kept, a prompt that was declined would get every later one declined too.
        self.conversation.withdraw_task()
        said = " ".join(str((response.provider_details or {}).get("refusal") or "").split())[:300].rstrip(".")
        why = ""
        if said:
            why = f" ({said})"
        return AgentError(f"{self.client.name} declined to go on{why}.", "Reword the prompt, or try another model.")

    def save(self) -> None:
        if self._principal == MAIN:
            self._host.save_conversation(self.conversation.dump())
            self._host.note_context(self.conversation.size().estimate, self.client.window)

    async def _next_reply(self) -> ModelResponse:
        if is_full(self.conversation, self.client.window):
            await self._compact()
        if self._principal == MAIN:
            for message in self._messages.take_each():
                self.conversation.set_task(message)
        while True:
            try:
                return await self.client.reply(self.conversation, self._principal)
            except ContextFull:
                if self.conversation.has_replies:
                    # Or the next long result would overflow a small context all over again.
                    self._max_chars = max(MIN_OUTPUT, min(self._max_chars, self.conversation.size().estimate // 2))
                    await self._compact()
                elif not self.client.lower_output_limit():
                    # Kept, a prompt that cannot fit would fail every later turn too.
                    self.conversation.withdraw_task()
                    self.client.restore_output_limit()
                    raise

    async def _compact(self) -> None:
        self._host.notify("The context is full. Compacting the conversation into a summary.")
        await compact(self.conversation, self.client, self._principal)
        self.save()

    async def _perform_all(self, calls: list[ToolCallPart]) -> bool:
        """Neighbouring sub-agent calls run together, and all else in order. False if no call was valid."""
        valid: list[bool] = []
        for delegating, group in groupby(calls, lambda call: call.tool_name == "subagent"):
            if not delegating:
                valid += [await self._perform(call) for call in group]
                continue
            try:
                async with asyncio.TaskGroup() as together:
                    tasks = [together.create_task(self._perform(call)) for call in group]
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
            valid += [task.result() for task in tasks]
        return any(valid)

    async def _perform(self, call: ToolCallPart) -> bool:
        try:
            parsed = tools.parse(call, self.conversation.tools, self._tools)
            if isinstance(parsed, MainArguments):
                action = self._main_tools.plan(parsed, self._max_chars)
            else:
                action = await plan(parsed, self._setup, self._host, self._max_chars, self._delegate)
        except (OSError, ValueError) as error:
            invalid = unjudged_call(self._principal, call.tool_name, call.args, str(self._setup.cwd))
            decision = await self._host.refuse(invalid, f"Not run. {error}")
            self.conversation.add_result(call, decision.reason)
            return False
        # A model's own call ids need not be unique.
        request = ToolCall(
            uuid4().hex,
            self._principal,
            call.tool_name,
            action.summary,
            action.effects,
            cwd=str(self._setup.cwd),
            is_rewritable=True,
        )
        decision = await self._host.authorize(request)
        if decision.allowed:
            result = await self._act(request, action)
        else:
            result = decision.reason
        self.conversation.add_result(call, result)
        self.save()
        if decision.stop:
            self.conversation.close_calls("Not run: the turn was stopped.")
            raise _Stopped
        if decision.gives_up:
            raise _GaveUp(decision.reason)
        return True

    async def _act(self, request: ToolCall, action: Action) -> str:
        outcome = ToolResult("Interrupted.", ok=False)
        try:
            refusal = overwrite_refusal(self._host, request)
            if refusal:
                outcome = ToolResult(refusal, ok=False)
                await refuse_allowed(self._host, request, refusal)
            else:
                outcome = await action.attempt(request.id, self._host)
        finally:
            # An interrupt must not cost the step its checkpoint.
            note = await asyncio.shield(self._host.finished(request.id, outcome.output, ok=outcome.ok))
        if note:
            return f"{outcome.output}\n\n{prompts.from_sentinel(note)}"
        return outcome.output

    async def _delegate(self, arguments: tools.SubagentArguments) -> ToolResult:
        principal = f"sub-{uuid4().hex[:8]}"
        async with self._slots:
            task = self._host.forwardable(arguments.task)
            holds = self._host.spawn(principal, self._principal, arguments.role, task, arguments.grant)
            try:
                role = f"{SUBAGENT.format(role=arguments.role)}\n{holds}"
                shared = (self.client, self._setup, self._host, self._workspace, self._messages, self._main_tools)
                subagent = ToolLoop(*shared, principal=principal, role=role, depth=self._depth + 1)
                report, ok = await subagent.work(task), True
            except _GaveUp as refusal:
                report, ok = f"{GAVE_UP} The last refusal: {refusal}", False
            except AgentError as error:
                report, ok = f"The sub-agent failed. {error}", False
            finally:
                self._host.retire(principal)
        return ToolResult(clipped(self._host.forwardable(report), self._max_chars), ok=ok)
