"""The points at which Claude Code waits for Sentinel: around each tool call, and before each request."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from sentinel_tui.agents.claude import errors
from sentinel_tui.agents.claude.calls import Calls, Details, hook_output, refusal
from sentinel_tui.agents.claude.charging import Charging
from sentinel_tui.agents.claude.prompt_queue import PromptQueue
from sentinel_tui.agents.protocol import Decision
from sentinel_tui.agents.turn import TurnMachine
from sentinel_tui.agents.turn_errors import TURN_STOPPED
from sentinel_tui.policy.calls import MAIN

Hook = Callable[[Details], Awaitable[Details]]

MAX_MISSED_REPORTS = 10
_REPORT_NOW = "The user has sent a message to the agent that waits for you. Make no more calls: report what you have."


class Hooks:
    """Sentinel's handler for each hook event."""

    def __init__(
        self, calls: Calls, turns: TurnMachine, queue: PromptQueue, charging: Charging, relay: Callable[[], None]
    ) -> None:
        """`relay` prompts the main agent, so that it gets the note that replaces a report."""
        self._turns = turns
        self._calls = calls
        self._queue = queue
        self._charging = charging
        self._relay = relay
        self._told_to_report: set[str] = set()
        self._budget_check = asyncio.Lock()
        self._missed_reports: deque[str] = deque(maxlen=MAX_MISSED_REPORTS)
        """From background work, while the turn was stopped. They go with the next prompt."""
        self.instructions = ""
        self.notes: list[str] = []
        self.is_relaying = False
        """A report was held back, and the main agent has yet to get the note that replaces it."""
        self.heard = False

    def by_event(self) -> dict[str, Hook]:
        return {
            "UserPromptSubmit": self._turn_begins,
            "PreToolUse": self._tool_called,
            "PostToolUse": self._calls.after,
            "PostToolUseFailure": self._calls.after,
            "PostToolBatch": self._request_follows,
            "PreCompact": self._compacting,
            "Stop": self._reply_ends,
            "SubagentStart": self._subagent_begins,
            "SubagentStop": self._subagent_ends,
        }

    async def may_spend(self) -> bool:
        """Waits while the person decides on a limit that is spent. Without the plugin, this is the only check."""
        try:
            async with self._budget_check:
                await self._charging.about_to_spend()
                await self._turns.may_spend()
        except Exception as error:
            self._turns.fail(errors.exited(f"its spend could not be checked: {error}"))
        return not self._turns.is_stopped

    async def _turn_begins(self, details: Details) -> Details:
        self.heard, self.is_relaying = True, False
        if not await self.may_spend():
            if report := self._calls.subagent_filter.note_for(details["prompt"]):
                self._missed_reports.append(report)
            return _blocked(TURN_STOPPED)
        if note := self._calls.subagent_filter.replacement_for(details["prompt"]):
            self.notes.append(note)
            self.is_relaying = True
            self._relay()
            return _blocked("Sentinel passes this report on itself.")
        self.notes += self._missed_reports
        self._missed_reports.clear()
        notes, self.notes = "\n\n".join(self.notes + self._calls.subagent_filter.give_up_notes()), []
        if not notes:
            return {}
        return hook_output("UserPromptSubmit", additionalContext=notes)

    async def _tool_called(self, details: Details) -> Details:
        if self._turns.is_stopped:
            return refusal(Decision(False, TURN_STOPPED, stop=True))
        return await self._calls.before(details)

    async def _request_follows(self, details: Details) -> Details:
        await self._calls.checkpointed()
        await self._charging.settle(details.get("agent_id") or MAIN)
        if not await self.may_spend():
            return {"continue_": False, "stopReason": TURN_STOPPED}
        if details.get("agent_id") and self._queue.untaken:
            return await self._make_way_for_message(details["agent_id"])
        return {}

    async def _make_way_for_message(self, agent: str) -> Details:
        """A sub-agent's calls are refused until the main agent has the message, and that may be waiting for it."""
        if not self._calls.main_waits_for_subagent:
            await asyncio.wait(self._queue.untaken)
            return {}
        if agent in self._told_to_report:
            return {"continue_": False, "stopReason": _REPORT_NOW}
        self._told_to_report.add(agent)
        return hook_output("PostToolBatch", additionalContext=_REPORT_NOW)

    async def _reply_ends(self, _: Details) -> Details:
        await self._charging.settle_whole_reply()
        return {}

    async def _compacting(self, _: Details) -> Details:
        if await self.may_spend():
            return {}
        return {"decision": "block", "reason": TURN_STOPPED}

    async def _subagent_begins(self, details: Details) -> Details:
        return hook_output("SubagentStart", additionalContext=self._calls.briefing(details, self.instructions))

    async def _subagent_ends(self, details: Details) -> Details:
        # Compaction ends as a sub-agent too, without ever having begun as one.
        agent = details["agent_id"]
        await self._charging.settle(agent)
        if agent not in self._calls.tasks:
            self._calls.retire(agent)
        return {}


def _blocked(reason: str) -> Details:
    return {"decision": "block", "reason": reason} | hook_output("UserPromptSubmit", suppressOriginalPrompt=True)
