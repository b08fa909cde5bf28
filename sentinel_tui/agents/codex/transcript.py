"""The size of Codex's next prompt. Its hook does not say, so this reads the conversation's transcript."""

import json
import re
from pathlib import Path

INSTRUCTION_TOKENS = 12_000
"""Stands in for Codex's own instructions and tools until a request has been counted."""
IMAGE_TOKENS = 10_000
_IMAGE = rb'"data:image/[^"]*"'


class Transcript:
    """A prompt is the last request and its reply, which the provider counted, and whatever was added since."""

    def __init__(self, *, counted_tokens: int = INSTRUCTION_TOKENS, added_bytes: int = 0) -> None:
        self._counted_tokens = counted_tokens
        self._added_bytes = added_bytes
        self._offset = 0

    @property
    def most_tokens(self) -> int:
        """No token is shorter than a byte."""
        return self._counted_tokens + self._added_bytes

    def read_new_lines(self, path: Path) -> None:
        with path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                self._read_line(line)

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
            case {"type": "compacted"}:
                self._counted_tokens = INSTRUCTION_TOKENS + images * IMAGE_TOKENS
                self._added_bytes = len(text)
            case {"type": "response_item"}:
                self._counted_tokens += images * IMAGE_TOKENS
                self._added_bytes += len(text)
