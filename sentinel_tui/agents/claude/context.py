"""How much of the model's context window the main conversation takes."""

from collections.abc import Mapping
from typing import Any

from sentinel_tui.agents.protocol import Host

_PROMPT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class ContextGauge:
    """Reports the provider's count for the last request, or Claude Code's estimate while there is none."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._window: int | None = None
        self._counts: dict[str, int] = {}

    def reply_began(self, counts: Mapping[str, Any]) -> None:
        self._counts = {name: counts.get(name) or 0 for name in _PROMPT_COUNTS}

    def reply_ended(self, counts: Mapping[str, Any]) -> None:
        # Some gateways count the prompt only at the end.
        self._counts |= {name: counts[name] for name in (*_PROMPT_COUNTS, "output_tokens") if counts.get(name)}
        if used := sum(self._counts.values()):
            self._host.note_context(used, self._window)

    def compacted(self) -> None:
        self._counts = {}

    def estimated(self, used: int, window: int) -> None:
        self._window = window
        self._host.note_context(sum(self._counts.values()) or used, window)
