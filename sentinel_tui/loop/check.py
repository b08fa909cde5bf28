"""The loop's check: the command that says whether the work is done. It takes the same path as the agent's calls."""

import asyncio
from uuid import uuid4

from sentinel_tui.clipping import end_of
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Checked
from sentinel_tui.journal.store import Journal
from sentinel_tui.loop.failures import recognised_failures
from sentinel_tui.policy.calls import CHECK_TOOL, MAIN, Exec, ToolCall
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.own_check import paths_of_check
from sentinel_tui.policy.sandbox_access import runs_code
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.tool_call import ToolCalls
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.spend.format import duration

DEFAULT_SECONDS = 600
GRACE_SECONDS = 30
"""What the last check gets when the time limit is spent."""
MAX_OUTPUT = 8_000


class Check:
    """Runs the `--until` command. `timeout` is in seconds, or None for the default."""

    def __init__(self, command: str, *, timeout: int | None, tool_calls: ToolCalls, journal: Journal) -> None:
        self._command = command
        self._timeout = timeout or DEFAULT_SECONDS
        self._tool_calls = tool_calls
        self._journal = journal
        self.files: set[str] = set()
        """What the command names, and what defines the scripts that it runs. Known after `prepare`."""

    async def prepare(self, monitor: Monitor, minter: Minter) -> None:
        """Finds the check's files. Lets the agent run the check, and in the sandbox its code with any arguments."""
        monitor.loop_check = self._call()
        reading = await asyncio.to_thread(monitor.read, self._call())
        self.files = set(monitor.requests.paths(paths_of_check(reading)))
        shapes = [shape_key(segment.shape) for segment in reading.segments if runs_code(segment)]
        await minter.mint([Capability("exec", shape, "rules") for shape in shapes])

    async def run(self, after_round: int, *, seconds_left: float | None, is_trusted: bool) -> Checked:
        """Raises SessionError if the monitor refuses it. With `is_trusted`, no agent has touched the tree yet."""
        call, seconds = self._call(), float(self._timeout)
        if seconds_left is not None:
            seconds = min(seconds, max(seconds_left, GRACE_SECONDS))
        verdict = await self._tool_calls.authorize(call, is_check=True)
        if not verdict.is_allowed:
            raise SessionError(verdict.reason)
        output, code = "The check was stopped.", None
        try:
            ran = await self._tool_calls.run(call.id, seconds)
            output, code = ran.output, ran.exit_code
        finally:
            notes = await self._tool_calls.finish(call.id, output, ok=code == 0, is_trusted=is_trusted)
        if code is None:
            ending = f"[timed out after {duration(seconds)}]"
        else:
            ending = f"[exit code {code}]"
        # Secrets are blanked first, since a cut through one would hide it from the redactor.
        output = self._journal.redacted(output)
        tail = end_of(output, MAX_OUTPUT).rstrip()
        if code != 0 and len(output) > MAX_OUTPUT:
            earlier = [line for line in recognised_failures(output) if line not in tail]
            if earlier:
                tail = "\n".join([*earlier, "[…]", tail])
        return Checked(after_round, passed=code == 0, output="\n".join(filter(None, [tail, *notes, ending])))

    def _call(self) -> ToolCall:
        return ToolCall(uuid4().hex, MAIN, CHECK_TOOL, self._command, (Exec(self._command),))
