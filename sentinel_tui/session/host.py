"""The supervisor as an adapter sees it. `agents/protocol.py` says what each method does."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import structs

from sentinel_tui.agents.open_calls import could_not_judge
from sentinel_tui.agents.protocol import AgentError, CommandResult, Decision, PlanAnswer, Question
from sentinel_tui.cards.question import answer_in_words, question_card
from sentinel_tui.clipping import clipped
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import (
    Backgrounded,
    Called,
    ContextMeasured,
    Finished,
    Retired,
    Said,
    Spawned,
    Streamed,
    TodosListed,
)
from sentinel_tui.policy.calls import MAIN, Grant, Todo, ToolCall
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.verdicts import Verdict
from sentinel_tui.session.approver import UNANSWERED, Approver
from sentinel_tui.session.budget import BudgetEnforcer
from sentinel_tui.session.commands import CommandRunner
from sentinel_tui.session.loading.loader import SetupLoader
from sentinel_tui.session.notes import Notes
from sentinel_tui.session.planning import Planning
from sentinel_tui.session.steering import Steering
from sentinel_tui.session.tool_call import MAX_STORED_OUTPUT, ToolCalls
from sentinel_tui.session.turn import Turn
from sentinel_tui.spend.plan import PlanWindow
from sentinel_tui.spend.usage import NO_EXTRAS, NO_USAGE, Extras, Usage

NOBODY = "Nobody is here to answer. Choose the safest course that serves the task, and say what you chose."


class SessionHost:
    """Hands each request of an adapter to the part of the session that serves it. It keeps no state."""

    def __init__(
        self,
        *,
        planning: Planning,
        steering: Steering,
        loader: SetupLoader,
        tool_calls: ToolCalls,
        commands: CommandRunner,
        monitor: Monitor,
        bus: EventBus,
        approver: Approver,
        budget_enforcer: BudgetEnforcer,
        notes: Notes,
        current_turn: Callable[[], Turn],
        on_unprompted_start: Callable[[], None],
        on_unprompted_end: Callable[[AgentError | None], None],
    ) -> None:
        self._planning = planning
        self._steering = steering
        self._loader = loader
        self._tool_calls = tool_calls
        self._commands = commands
        self._monitor = monitor
        self._bus = bus
        self._approver = approver
        self._budget_enforcer = budget_enforcer
        self._notes = notes
        self._current_turn = current_turn
        self._on_unprompted_start = on_unprompted_start
        self._on_unprompted_end = on_unprompted_end

    async def authorize(self, call: ToolCall) -> Decision:
        async def is_message_waiting() -> bool:
            return self._steering.is_message_waiting

        try:
            objection, notes = await self._loader.before_call(call, is_stale=is_message_waiting)
        except Exception as error:
            objection, notes = could_not_judge(error), []
        if objection:
            verdict = structs.replace(self._tool_calls.refuse(call, objection), told="\n".join(notes))
        else:
            verdict = await self._tool_calls.authorize(call)
        if verdict.is_allowed:
            self._tool_calls.running[call.id].notes += notes
        self._steering.after_decision()
        return self._decision(call, verdict)

    async def refuse(self, call: ToolCall, reason: str) -> Decision:
        return self._decision(call, self._tool_calls.refuse(call, reason))

    def failed_call(self, call: ToolCall, error: str) -> None:
        self._bus.emit(Called(call.id, call.principal, call.tool, call.summary))
        self._bus.emit(Finished(call.id, ok=False, output=clipped(error, MAX_STORED_OUTPUT)))

    async def run_command(
        self, call_id: str, timeout: float, on_output: Callable[[str], None] | None = None
    ) -> CommandResult:
        return await self._tool_calls.run(call_id, timeout, on_output)

    async def wait_for_start(self, call_id: str) -> None:
        await self._tool_calls.wait_for_start(call_id)

    async def keep_time_limit(self, call_id: str, seconds: float) -> None:
        await self._tool_calls.jobs.keep_time_limit(call_id, seconds)

    async def finished(self, call_id: str, output: str, *, ok: bool) -> str:
        step = self._tool_calls.running.get(call_id)
        if step is None:
            return ""
        notes = await self._tool_calls.finish(call_id, output, ok=ok)
        if not self._current_turn().is_stopping:
            notes += await self._loader.after_call(step, output, ok=ok)
        if step.call.principal == MAIN:
            notes += self._notes.take()
        return "\n".join(notes)

    def redact(self, output: str) -> str:
        return self._tool_calls.redaction.redact(output)

    async def has_sandbox(self) -> bool:
        return await self._commands.has_sandbox()

    def stream(self, principal: str, text: str, *, thinking: bool = False) -> None:
        self._bus.emit(Streamed(principal, text, thinking))

    def said(self, principal: str, text: str, *, thinking: bool = False) -> None:
        self._bus.emit(Said(principal, text, thinking))

    def notify(self, text: str) -> None:
        self._bus.notice("info", text)

    async def reserve(
        self,
        request_id: str,
        model: str,
        prompt_tokens: int,
        output_tokens: int,
        *,
        principal: str = MAIN,
        can_cap: bool = True,
    ) -> int:
        if principal == MAIN:
            self._steering.before_request()
        return await self._budget_enforcer.reserve(
            request_id, model, prompt_tokens, output_tokens, principal=principal, can_cap=can_cap
        )

    def dropped(self, request_id: str, known: Usage = NO_USAGE, written_bytes: int = 0) -> None:
        self._budget_enforcer.dropped(request_id, known, written_bytes)

    def used(
        self,
        request_id: str,
        principal: str,
        model: str,
        usage: Usage,
        *,
        estimated: bool = False,
        extras: Extras = NO_EXTRAS,
    ) -> None:
        self._budget_enforcer.used(request_id, principal, model, usage, extras, estimated=estimated)

    def note_subscription(self, *, pays: bool = True) -> None:
        self._budget_enforcer.note_subscription(pays=pays)

    def note_plan_windows(self, windows: Sequence[PlanWindow]) -> None:
        self._budget_enforcer.note_plan_windows(windows)

    def note_pricing(self, *, tier: str = "", region: str = "") -> None:
        self._budget_enforcer.note_pricing(tier=tier, region=region)

    def note_server(self, model: str, url: str) -> None:
        self._budget_enforcer.note_server(model, url)

    def note_context(self, used: int, window: int | None) -> None:
        self._bus.emit(ContextMeasured(used, window))

    def note_todos(self, items: Sequence[Todo]) -> None:
        self._bus.emit(TodosListed(tuple(items)))

    def note_background(self, call_id: str, log_file: Path | None = None, *, ended: bool = False) -> None:
        self._tool_calls.jobs.report(Backgrounded(call_id, str(log_file or ""), ended))

    async def propose_plan(self, markdown: str) -> PlanAnswer:
        return await self._planning.propose(markdown)

    async def why_uncountable(self, model: str) -> str:
        return await self._budget_enforcer.why_uncountable(model)

    async def within_budget(self) -> bool:
        return await self._budget_enforcer.within_budget()

    def spawn(self, principal: str, parent: str, role: str, task: str, grant: Grant | None = None) -> str:
        store = self._monitor.derive(principal, parent, role, task, grant)
        holds, withheld = store.describe(), tuple(sorted(store.withheld))
        self._bus.emit(
            Spawned(principal, parent, role, task, holds, capabilities=store.capabilities, withheld=withheld)
        )
        return holds

    def retire(self, principal: str) -> None:
        self._monitor.authority.retire(principal)
        self._bus.emit(Retired(principal))

    def forwardable(self, text: str) -> str:
        return self._tool_calls.refusals.forwardable(text)

    async def ask(self, principal: str, question: Question) -> str:
        card = question_card(principal, question.text, question.options, allows_many=question.allows_many)
        answer = await self._approver.ask(card)
        if answer is UNANSWERED:
            return NOBODY
        return answer_in_words(card, answer)

    def save_conversation(self, conversation: bytes) -> None:
        self._bus.keep(lambda: self._bus.journal.remember(self._bus.session, conversation))

    def unprompted_turn_started(self) -> None:
        self._on_unprompted_start()

    def note_prompt_taken(self) -> None:
        self._steering.stop_awaiting_prompt()

    def unprompted_turn_ended(self, problem: AgentError | None = None) -> None:
        self._on_unprompted_end(problem)

    def _decision(self, call: ToolCall, verdict: Verdict) -> Decision:
        """The part of a verdict that an adapter acts on."""
        gives_up = call.principal in self._current_turn().refusals.given_up
        step = self._tool_calls.running.get(call.id)
        command = None
        if verdict.is_allowed and step and step.sandboxed:
            command = step.sandboxed.shell_text
        return Decision(
            allowed=verdict.is_allowed,
            reason=verdict.told or verdict.reason,
            stop=verdict.stops or (gives_up and call.principal == MAIN),
            gives_up=gives_up,
            command=command,
        )
