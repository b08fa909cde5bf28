"""Counts Gemini CLI's requests. ACP gives one total for each, and the chat log then gives its parts."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from sentinel_tui.agents.protocol import Host
from sentinel_tui.spend.usage import Usage

_FAILED = re.compile(r"\\n(Exit Code: -?\d+|Signal: \w+)\\n(Background PIDs: [\d, ]+\\n)?Process Group PGID")
"""The end of a failed command's result, as JSON."""


class Meter:
    def __init__(self, host: Host, principal: str, model: str, home: Path, session_id: str) -> None:
        self._host, self._principal, self._model = host, principal, model
        self._home, self._pattern = home, f".gemini/tmp/*/chats/session-*-{session_id[:8]}.jsonl"
        self._offsets: dict[Path, int] = {}
        self._parts: dict[int, tuple[str, Usage]] = {}
        """The latest logged request with each total."""
        self._unsettled: dict[str, int] = {}
        self._successes: dict[str, bool] = {}

    @property
    def is_settled(self) -> bool:
        return not self._unsettled

    def count(self, total: int) -> None:
        request = uuid4().hex
        self._unsettled[request] = total
        self._host.used(request, self._principal, self._model, Usage(input=total), estimated=True)

    def succeeded(self, call_id: str) -> bool | None:
        """Only the log has a command's exit status. None until it is there."""
        self._read_log()
        return self._successes.pop(call_id, None)

    def settle(self) -> None:
        """A request that the log does not explain is charged as output, the dearer kind."""
        if self.is_settled:
            return
        self._read_log()
        for request, total in self._unsettled.items():
            model, usage = self._parts.get(total, (self._model, Usage(output=total)))
            self._host.used(request, self._principal, model, usage, estimated=total not in self._parts)
        self._unsettled.clear()

    def _read_log(self) -> None:
        for line in self._new_lines():
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                record = json.loads(line)
                for call in record.get("toolCalls") or ():
                    if call.get("result"):
                        self._successes[call["id"]] = not _FAILED.search(json.dumps(call["result"]))
                tokens = record["tokens"]
                sent, written, cached, thought = (int(tokens[key]) for key in ("input", "output", "cached", "thoughts"))
                usage = Usage(input=sent - cached, output=written + thought, cache_read=cached, reasoning=thought)
                self._parts[sent + written] = record.get("model") or self._model, usage

    def _new_lines(self) -> Iterator[bytes]:
        self._offsets = self._offsets or dict.fromkeys(self._home.glob(self._pattern), 0)
        for path, offset in self._offsets.items():
            with suppress(OSError), path.open("rb") as log:
                start = log.seek(offset if offset <= path.stat().st_size else 0)
                whole = b"".join(log.read().rpartition(b"\n")[:2])
                self._offsets[path] = start + len(whole)
                yield from whole.splitlines()
