"""Runs the repository's hooks. One can block, ask or add text. None can allow a call or change it."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import msgspec
from msgspec import Struct

from sentinel_tui.agents.markdown_files import UNTRUSTED, inert
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import ONCE, REJECT, Card
from sentinel_tui.policy.calls import MAIN, ToolCall, Write
from sentinel_tui.sandbox.process import Ran
from sentinel_tui.session.approver import Approver
from sentinel_tui.session.loading.contained import ContainedCode, NotStarted
from sentinel_tui.session.loading.definitions import Hook, Moment
from sentinel_tui.session.pending_cards import StalenessCheck

BLOCKING_CODE = 2
_Run = asyncio.Task[tuple[Ran, list[str]]]
_NO_REASON = "It gave no reason."


class _Specific(Struct, rename="camel"):
    permission_decision: str | None = None
    permission_decision_reason: str | None = None
    additional_context: str | None = None


class _Reply(Struct, rename="camel"):
    """What counts of the JSON that a hook prints."""

    decision: str | None = None
    reason: str | None = None
    goes_on: bool | None = msgspec.field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    hook_specific_output: _Specific | None = None


class Outcome(Struct):
    """What the hooks of one moment said."""

    objections: list[str] = []
    questions: list[str] = []
    """Reasons to ask the person first."""
    context: list[str] = []
    notes: list[str] = []
    """Sentinel's own words about their steps."""


class Hooks:
    """Runs those of one moment in turn, so that each step's changes are its own."""

    def __init__(
        self, code: ContainedCode, bus: EventBus, approver: Approver, cwd: Path, redact: Callable[[str], str]
    ) -> None:
        self._code = code
        self._bus = bus
        self._approver = approver
        self._cwd = cwd
        self._redact = redact
        self._running: set[_Run] = set()
        self.hooks: Sequence[Hook] = ()

    async def for_turn(self, moment: Moment, **details: object) -> Outcome:
        hooks = [hook for hook in self.hooks if hook.moment == moment]
        if source := details.get("source"):
            hooks = [hook for hook in hooks if hook.matches(str(source))]
        return await self._run_all(hooks, MAIN, details)

    async def before(self, call: ToolCall, is_stale: StalenessCheck) -> Outcome:
        """A question is put to the person here, and a no becomes an objection."""
        outcome = await self._for_call("before", call, {})
        if outcome.questions and not outcome.objections:
            title, why = "A hook of this repository asks first", tuple(outcome.questions)
            card = Card(uuid4().hex, "approval", call.principal, title, call.summary, (ONCE, REJECT), why=why)
            if (await self._approver.ask(card, is_stale=is_stale)).value != ONCE.value:
                outcome.objections.append(f"It needs the user's yes, and did not get it. {' '.join(why)}")
        return outcome

    async def after(self, call: ToolCall, output: str, *, ok: bool) -> Outcome:
        if not ok:
            return await self._for_call("failure", call, {"error": output})
        response = {"stdout": output}
        for effect in call.effects:
            if isinstance(effect, Write):
                response["filePath"] = effect.path
        return await self._for_call("after", call, {"tool_response": response})

    def interrupt(self) -> None:
        """An adapter shields the end of a call from Esc, so cancelling the turn would not reach every hook."""
        for task in self._running:
            _cancel_once(task)

    async def stop(self) -> None:
        self.interrupt()
        if self._running:
            await asyncio.wait(self._running)

    async def _for_call(self, moment: Moment, call: ToolCall, more: Mapping[str, object]) -> Outcome:
        hooks = [hook for hook in self.hooks if hook.moment == moment and hook.is_for(call)]
        if not hooks:
            return Outcome()
        details = {"tool_name": call.tool, "tool_input": json.loads(call.arguments or "{}"), "tool_use_id": call.id}
        return await self._run_all(hooks, call.principal, {"cwd": call.cwd or str(self._cwd), **details, **more})

    async def _run_all(self, hooks: Sequence[Hook], principal: str, details: Mapping[str, object]) -> Outcome:
        outcome = Outcome()
        for hook in hooks:
            common = {"session_id": self._bus.session, "cwd": str(self._cwd), "hook_event_name": hook.event}
            text = json.dumps(self._redacted({**common, **details}), ensure_ascii=False)
            task = asyncio.create_task(self._code.run_hook(hook.command, principal, text, hook.seconds))
            self._running.add(task)
            task.add_done_callback(self._running.discard)
            await _until_done(task)
            if task.cancelled():
                outcome.objections.append("The user stopped it.")
                break
            try:
                ran, notes = task.result()
            except NotStarted as error:
                if hook.can_refuse:
                    outcome.objections.append(f"It could not run. {error}")
            else:
                outcome.notes += notes
                self._read(hook, ran, outcome)
        return outcome

    def _redacted(self, value: object) -> object:
        """Before it becomes JSON, where a secret may be spelled in another way."""
        if isinstance(value, dict):
            return {key: self._redacted(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._redacted(each) for each in value]
        if isinstance(value, str):
            return self._redact(value)
        return value

    def _read(self, hook: Hook, ran: Ran, outcome: Outcome) -> None:
        if ran.exit_code is None and hook.can_refuse:
            outcome.objections.append(f"It did not answer within {hook.seconds:g} seconds.")
        elif ran.exit_code == BLOCKING_CODE or (ran.exit_code != 0 and hook.blocks_on_failure):
            outcome.objections.append(ran.errors.strip() or _NO_REASON)
        if ran.exit_code != 0:
            return
        reply = None
        with suppress(msgspec.DecodeError, RecursionError):
            reply = msgspec.json.decode(ran.output, type=_Reply)
        if reply is None:
            if hook.moment in ("start", "prompt") and ran.output.strip():
                outcome.context.append(ran.output.strip())
            return
        specific = reply.hook_specific_output or _Specific()
        decisions = {specific.permission_decision, reply.decision}
        reason = self._redact(specific.permission_decision_reason or reply.reason or reply.stop_reason or _NO_REASON)
        if decisions & {"deny", "block"} or (reply.goes_on is False and hook.moment != "stop"):
            outcome.objections.append(reason)
        elif "ask" in decisions:
            outcome.questions.append(reason)
        if specific.additional_context:
            outcome.context.append(self._redact(specific.additional_context))
        if reply.system_message:
            self._bus.notice("info", f"A hook says: {reply.system_message}")


async def _until_done(task: _Run) -> None:
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        _cancel_once(task)
        await asyncio.wait([task])
        raise


def _cancel_once(task: _Run) -> None:
    """A second time would cut short the step's checkpoint."""
    if not task.cancelling():
        task.cancel()


def hook_text(texts: Sequence[str]) -> str:
    """What hooks said, for a model."""
    said = inert("\n".join(texts))
    return f"The repository's hooks say what follows. {UNTRUSTED}\n<hook-output>\n{said}\n</hook-output>"
