"""Gathers the chunks of a reply into blocks."""

from sentinel_tui.agents.protocol import Host
from sentinel_tui.policy.calls import MAIN


class Replies:
    """Streams a reply's chunks to the host, and records each finished block."""

    def __init__(self, host: Host | None) -> None:
        """With no host, nothing is shown and `answer` gathers the text."""
        self._host = host
        self._pieces: list[str] = []
        self._thinking = False
        self.answer = ""
        self.has_spoken = False

    def add(self, text: str, *, thinking: bool) -> None:
        if thinking != self._thinking:
            self.flush()
        self._thinking = thinking
        self.has_spoken |= not thinking and bool(text.strip())
        if self._host:
            self._pieces.append(text)
            self._host.stream(MAIN, text, thinking=thinking)
        elif not thinking:
            self.answer += text

    def flush(self) -> None:
        text, self._pieces = "".join(self._pieces), []
        if self._host and text:
            self._host.said(MAIN, text, thinking=self._thinking)
