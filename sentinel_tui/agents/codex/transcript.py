"""What only the conversation's transcript tells: the size of Codex's next prompt, and the results of its tools."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from sentinel_tui.agents.blanks import with_texts
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.cuts import CODEX_CUTS
from sentinel_tui.agents.prompt_bound import IMAGE_TOKENS

INSTRUCTION_TOKENS = 12_000
"""Stands in for Codex's own instructions and tools until a request has been counted."""
_IMAGE = rb'"data:image/[^"]*"'


class ToolResult(Struct, frozen=True):
    """What the model was told of one call."""

    call_id: str
    tool: str
    output: str


class Replacement(Struct, frozen=True):
    """What is to stand in the conversation in place of a turn and all that follows it."""

    first_turn: str
    items: list[Message]


class Transcript:
    """A prompt is the last request and its reply, which the provider counted, and whatever was added since."""

    def __init__(self, *, counted_tokens: int = INSTRUCTION_TOKENS, added_bytes: int = 0) -> None:
        self._counted_tokens = counted_tokens
        self._added_bytes = added_bytes
        self._path: Path | None = None
        self._offset = 0
        self._tools: dict[str, str] = {}
        self._results: list[ToolResult] = []
        self._turn = ""
        self._items: list[tuple[str, Message]] = []
        """Each with its turn, from the start of the last turn that had a reply."""
        self._sent_items = 0
        self._has_new_mcp_error = False

    @property
    def most_tokens(self) -> int:
        """No token is shorter than a byte."""
        return self._counted_tokens + self._added_bytes

    def take_results(self) -> list[ToolResult]:
        results, self._results = self._results, []
        return results

    def without_secrets(self, redact: Callable[[str], str]) -> Replacement | None:
        """None unless a result that the model has yet to get holds a secret, or may hold part of one."""
        if self._has_new_mcp_error:
            # Any other result was blanked before Codex cut it.
            redact, self._has_new_mcp_error = partial(CODEX_CUTS.blanked, redact=redact), False
        items, first_turn = list(self._items), None
        for place in range(self._sent_items, len(items)):
            turn, item = items[place]
            if (output := with_texts(item.get("output"), redact)) != item.get("output"):
                items[place] = turn, item | {"output": output}
                first_turn = first_turn or turn
        if first_turn is None:
            return None
        start = [turn for turn, _ in items].index(first_turn)
        return Replacement(first_turn, [item for _, item in items[start:]])

    def read_new_lines(self, path: Path) -> None:
        if path != self._path:
            self._turn_to(path)
        is_from_start = self._offset == 0
        with path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                self._read_line(line)
        if is_from_start:
            self._results = []  # They are from before the conversation was resumed.

    def _turn_to(self, path: Path) -> None:
        """Codex's own screen can change the conversation."""
        if self._path:
            self._counted_tokens, self._added_bytes = INSTRUCTION_TOKENS, 0
        self._path, self._offset = path, 0
        self._turn, self._items, self._sent_items = "", [], 0
        for line in _inherited_lines(path):
            self._read_line(line)
        self._has_new_mcp_error = False

    def _read_line(self, line: bytes) -> None:
        text, images = re.subn(_IMAGE, b'""', line)
        try:
            record = json.loads(text)
        except ValueError:
            # Codex was ended while it wrote this line, and skips it too.
            return
        match record:
            case {"type": "token_usage_record", "payload": {"usage": {"total_tokens": int(total)}}} if total:
                self._counted_tokens = total
                self._added_bytes = 0
                self._items = [(turn, item) for turn, item in self._items if turn == self._turn]
                self._sent_items = len(self._items)
            case {"type": "event_msg", "payload": {"type": "task_started", "turn_id": str(turn)}}:
                self._turn = turn
            case {"type": "event_msg", "payload": {"item": {"type": "McpToolCall", "status": "failed"}}}:
                self._has_new_mcp_error = True
            case {"type": "compacted"}:
                self._counted_tokens = INSTRUCTION_TOKENS + images * IMAGE_TOKENS
                self._added_bytes = len(text)
            case {"type": "response_item"}:
                self._counted_tokens += images * IMAGE_TOKENS
                self._added_bytes += len(text)
                self._items.append((self._turn, (json.loads(line) if images else record)["payload"]))
        match record:
            case {"type": "response_item", "payload": {"call_id": str(call_id), "name": str(tool)}}:
                self._tools[call_id] = tool
            case {"type": "response_item", "payload": {"call_id": str(call_id), "output": str(output)}}:
                self._results.append(ToolResult(call_id, self._tools.pop(call_id, ""), output))


def _inherited_lines(path: Path) -> list[bytes]:
    """A fork's transcript leaves out what came before the fork, and names the transcript that has it."""
    with path.open("rb") as file:
        first_line = file.readline()
    with suppress(ValueError):
        match json.loads(first_line):
            case {"payload": {"history_base": {"thread_id": str(parent_id), "end_byte_offset": int(end)}}}:
                home = path.parents[4]  # HOME/sessions/YEAR/MONTH/DAY/FILE
                if parent := next(home.glob(f"*sessions/**/rollout-*{parent_id}.jsonl"), None):
                    return [*_inherited_lines(parent), *parent.read_bytes()[:end].splitlines()]
    return []
