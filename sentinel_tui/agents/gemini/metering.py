"""Counts Gemini CLI's requests. ACP gives one total for each, and the chat log then gives its parts."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from sentinel_tui.agents.protocol import Host
from sentinel_tui.spend.usage import Usage


class Meter:
    def __init__(self, host: Host, principal: str, model: str, home: Path, session_id: str) -> None:
        self._host, self._principal, self._model = host, principal, model
        self._home, self._pattern = home, f".gemini/tmp/*/chats/session-*-{session_id[:8]}.jsonl"
        self._offsets: dict[Path, int] = {}
        self._parts: dict[int, tuple[str, Usage]] = {}
        """The latest logged request with each total."""
        self._unsettled: dict[str, int] = {}

    @property
    def is_settled(self) -> bool:
        return not self._unsettled

    def count(self, total: int) -> None:
        request = uuid4().hex
        self._unsettled[request] = total
        self._host.used(request, self._principal, self._model, Usage(input=total), estimated=True)

    def settle(self) -> None:
        """A request that the log does not explain is charged as output, the dearer kind."""
        if self.is_settled:
            return
        for line in self._new_lines():
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                record = json.loads(line)
                tokens = record["tokens"]
                sent, written, cached, thought = (int(tokens[key]) for key in ("input", "output", "cached", "thoughts"))
                usage = Usage(input=sent - cached, output=written + thought, cache_read=cached, reasoning=thought)
                self._parts[sent + written] = record.get("model") or self._model, usage
        for request, total in self._unsettled.items():
            model, usage = self._parts.get(total, (self._model, Usage(output=total)))
            self._host.used(request, self._principal, model, usage, estimated=total not in self._parts)
        self._unsettled.clear()

    def _new_lines(self) -> Iterator[bytes]:
        self._offsets = self._offsets or dict.fromkeys(self._home.glob(self._pattern), 0)
        for path, offset in self._offsets.items():
            with suppress(OSError), path.open("rb") as log:
                start = log.seek(offset if offset <= path.stat().st_size else 0)
                whole = b"".join(log.read().rpartition(b"\n")[:2])
                self._offsets[path] = start + len(whole)
                yield from whole.splitlines()
