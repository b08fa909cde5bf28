"""The calls that Claude Code fails before any hook runs, such as an edit whose text is not in the file."""

from msgspec.structs import replace

from sentinel_tui.agents.claude.tools import shown_path
from sentinel_tui.agents.open_calls import unjudged_call
from sentinel_tui.agents.protocol import Host
from sentinel_tui.policy.calls import ToolCall


class UnaskedCalls:
    """Reports each call that the model wrote, and that failed without the host hearing of it."""

    def __init__(self, host: Host, cwd: str) -> None:
        self._host = host
        self._cwd = cwd
        self._written: dict[str, ToolCall] = {}
        self._asked: set[str] = set()
        """A sub-agent's hook can come before the message that holds its call."""

    def written(self, call_id: str, principal: str, tool: str, arguments: object) -> None:
        call = unjudged_call(principal, tool, arguments, self._cwd)
        if isinstance(arguments, dict) and call.summary == arguments.get("file_path"):
            call = replace(call, summary=shown_path(call.summary, self._cwd))
        self._written[call_id] = call

    def asked(self, call_id: str) -> None:
        self._asked.add(call_id)

    def ended(self, call_id: str, output: str, *, ok: bool) -> None:
        call = self._written.pop(call_id, None)
        if call and not ok and call_id not in self._asked:
            self._host.failed_call(call, output.replace("<tool_use_error>", "").replace("</tool_use_error>", ""))
        self._asked.discard(call_id)
