"""The turns that Claude Code takes with no prompt, as when background work reports."""

from sentinel_tui.agents.claude.calls import Calls
from sentinel_tui.agents.claude.hooks import Hooks
from sentinel_tui.agents.claude.prompt_queue import PromptQueue
from sentinel_tui.agents.protocol import Host
from sentinel_tui.agents.turn import TurnMachine


class UnpromptedTurn:
    """Tells the host when one begins, and when nothing of it is left."""

    def __init__(self, host: Host, turns: TurnMachine, calls: Calls, hooks: Hooks, queue: PromptQueue) -> None:
        self._host = host
        self._turns = turns
        self._calls = calls
        self._hooks = hooks
        self._queue = queue
        self.is_running = False

    def begin(self) -> None:
        if not (self.is_running or self._turns.is_stopped):
            self.is_running = True
            self._host.unprompted_turn_started()

    def end_if_done(self) -> None:
        if self.is_running and not (self._calls.subagents or self._hooks.is_relaying or self._queue.has_steering):
            self.is_running = False
            self._host.unprompted_turn_ended()
