"""Runs the repository's set-up command in a new worktree, once a person has said yes to it."""

import asyncio
from uuid import uuid4

from msgspec.structs import replace

from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import ONCE, REJECT, Card
from sentinel_tui.policy.calls import MAIN, Exec, ToolCall
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.session.approver import Approver
from sentinel_tui.session.commands import CommandRunner
from sentinel_tui.session.inbox import Inbox
from sentinel_tui.session.tool_call import ToolCalls
from sentinel_tui.workspace.config import REPOSITORY_FILE, RepositoryConfig, read_settings
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.records import Worktree

SECONDS = 1_800
WHY = f"{REPOSITORY_FILE} names this command to set up a new worktree."
_NEEDS = (Requirement("run", WHY),)


class WorktreeSetup:
    """For one session. Unattended, the question is parked, and a yes counts from the next round."""

    def __init__(
        self,
        workspace: Workspace,
        tree: Worktree,
        *,
        bus: EventBus,
        approver: Approver,
        inbox: Inbox,
        commands: CommandRunner,
        tool_calls: ToolCalls,
    ) -> None:
        self._workspace, self._tree, self._bus = workspace, tree, bus
        self._approver, self._inbox, self._commands, self._tool_calls = approver, inbox, commands, tool_calls
        self._is_settled = tree.is_set_up

    async def before_turn(self) -> list[str]:
        """Returns notes for the agent."""
        if self._is_settled:
            return []
        command = read_settings(self._tree.origin / REPOSITORY_FILE, RepositoryConfig).setup.strip()
        call = ToolCall(uuid4().hex, MAIN, "setup", command, (Exec(command),), cwd=str(self._tree.root))
        if not command or not await self._is_approved(call):
            return []
        self._is_settled = True
        if await self._run(call):
            await asyncio.to_thread(replace(self._tree, is_set_up=True).save, self._workspace)
            return [f"Sentinel has run this worktree's set-up command, {command!a}. You need not run it."]
        self._bus.notice("warning", "The worktree's set-up command failed, so it may not build yet.")
        return [f"This worktree's set-up command, {command!a}, failed."]

    async def _is_approved(self, call: ToolCall) -> bool:
        if self._approver.can_answer_now:
            answer = await self._approver.ask(await self._card(call))
            self._is_settled = answer.value == REJECT.value
            return answer.value == ONCE.value
        answers = self._inbox.answers_for(MAIN)
        if given := answers.pass_for(call, _NEEDS, call.cwd):
            self._inbox.use_pass(given.id)
            return True
        if not answers.rejection_of(call, _NEEDS):
            await self._inbox.park_call(call, _NEEDS, lambda: self._card(call))
        return False

    async def _card(self, call: ToolCall) -> Card:
        where = "There is no sandbox, so it would run uncontained."
        if await self._commands.has_sandbox():
            where = "It runs in the sandbox."
        title = "Set up this worktree?"
        return Card(call.id, "approval", MAIN, title, call.summary, (ONCE, REJECT), "bash", why=(WHY, where))

    async def _run(self, call: ToolCall) -> bool:
        """A person has chosen it, so it is contained as a loop's check is."""
        if not (await self._tool_calls.authorize(call, is_check=True)).is_allowed:
            return False
        output, code = "The set-up was stopped.", None
        try:
            ran = await self._tool_calls.run(call.id, SECONDS)
            output, code = ran.output, ran.exit_code
        finally:
            await self._tool_calls.finish(call.id, output, ok=code == 0, is_trusted=True)
        return code == 0
