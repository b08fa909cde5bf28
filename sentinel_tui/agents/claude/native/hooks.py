"""What the plugin tells Sentinel of Claude Code's turns and tool calls."""

from functools import partial

from sentinel_tui.agents.claude import errors
from sentinel_tui.agents.claude.calls import Calls, Details
from sentinel_tui.agents.claude.conversation import Conversation
from sentinel_tui.agents.claude.metering import Meter
from sentinel_tui.agents.claude.native.prompts import Prompts
from sentinel_tui.agents.claude.native.turns import ScreenTurns
from sentinel_tui.agents.claude.native.waits import Waits
from sentinel_tui.agents.claude.plan import Plan
from sentinel_tui.agents.claude.plugin import Handler
from sentinel_tui.agents.claude.replies import Replies
from sentinel_tui.agents.claude.requests import plain_name
from sentinel_tui.agents.native import NativeHost
from sentinel_tui.agents.open_calls import STOPPED
from sentinel_tui.agents.turn_errors import TURN_STOPPED
from sentinel_tui.policy.calls import MAIN


class Hooks:
    """Answers the plugin's messages about them."""

    def __init__(
        self,
        host: NativeHost,
        calls: Calls,
        meter: Meter,
        turns: ScreenTurns,
        prompts: Prompts,
        waits: Waits,
        conversation: Conversation,
    ) -> None:
        self._host = host
        self._calls = calls
        self._meter = meter
        self._turns = turns
        self._prompts = prompts
        self._waits = waits
        self._conversation = conversation
        self._plan = Plan(host)
        self._replies = Replies(host, calls, meter, self._plan)
        self.background = self._replies.background
        self.instructions = ""
        self.model = ""

    def handlers(self) -> dict[str, Handler]:
        return {
            "turn_began": self._turn_held,
            "turn_ended": self._turn_ended,
            "call": self._call_held,
            "call_left": self._call_left,
            "hook": self._hook,
            "row": self._row,
            "report": self._report,
            "measured": self._measured,
        }

    async def _turn_held(self, turn: Details) -> object:
        return await self._waits.poll(turn["id"], partial(self._turn_began, turn))

    async def _turn_began(self, turn: Details) -> object:
        self._conversation.note_id(turn["conversation"])
        if turn["model"] != self.model:
            self.model = turn["model"]
            self._host.note_model(plain_name(self.model))
        await self._prompts.begin_turn(turn["text"])
        return {}

    async def _turn_ended(self, turn: Details) -> None:
        principal = turn.get("agent") or MAIN
        self._waits.withdraw(turn["id"])
        if principal == MAIN and turn["is_aborted"]:
            self._turns.main_interrupted()
        self._calls.abandon(principal)
        self._meter.settle_later(principal)
        if principal == MAIN:
            self._turns.main_ended(has_subagents=bool(self._calls.subagents))
            return
        self._calls.retire(principal)
        if not self._calls.subagents:
            self._turns.subagents_ended()

    async def _call_held(self, details: Details) -> object:
        return await self._waits.poll(details["tool_use_id"], partial(self._judge, details))

    async def _judge(self, details: Details) -> object:
        if not self._meter.has_seen_requests:
            self._turns.fail(errors.unmetered())
        if self._turns.is_stopped:
            return {"refusal": TURN_STOPPED, "ends": True}
        decision = await self._calls.judge(details)
        if decision.allowed:
            return {"input": self._calls.arguments_of(details["tool_use_id"])}
        return {"refusal": decision.reason, "ends": decision.stop or decision.gives_up}

    async def _call_left(self, call_id: str) -> None:
        self._waits.withdraw(call_id)
        self._waits.withdraw(f"after {call_id}")
        # No hook follows a call that was interrupted, or that the person declined in Claude Code's own dialog.
        self._calls.finish(call_id, STOPPED, ok=False)

    async def _hook(self, details: Details) -> object:
        if details["hook_event_name"] == "SubagentStart":
            return {"additionalContext": self._calls.briefing(details, self.instructions)}
        return await self._waits.poll(f"after {details['tool_use_id']}", partial(self._after, details))

    async def _after(self, details: Details) -> object:
        match details.get("tool_response"):
            case {"backgroundTaskId": str(task)}:
                self.background.started(task, details["tool_use_id"])
                self.background.moved_to_background(task)
            case {"searchCount": int(searches)} if details["tool_name"] == "WebSearch":
                self._meter.searched(searches)
        fields = (await self._calls.after(details)).get("hookSpecificOutput", {})
        return {name: value for name, value in fields.items() if name != "hookEventName"}

    async def _row(self, row: Details) -> None:
        message = {"content": row["blocks"]}
        if row["door"] == "response":
            self._replies.said(row.get("agent") or MAIN, message)
        elif row["door"] == "tool-result":
            self._replies.read({"type": "user", "message": message})
        else:
            self.background.read_notice(str(row["blocks"]))

    async def _report(self, report: Details) -> str:
        return self._calls.subagent_filter.filter_text(report["agent"], report["text"])

    async def _measured(self, measure: Details) -> None:
        if tokens := measure["context"].get("tokens"):
            self._host.note_context(tokens, measure["context"]["window"])
        self._plan.note_windows(measure["windows"])
