"""An estimate for a request that was cut short. The provider bills it, but the agent reports no usage."""

from uuid import uuid4

from sentinel_tui.agents.protocol import Host
from sentinel_tui.spend.usage import Usage

BYTES_PER_TOKEN = 3
FIRST_PROMPT_TOKENS = 10_000
"""Stands in for an agent's instructions and tools until a request has been reported."""


class Unreported:
    def __init__(self, host: Host, principal: str) -> None:
        self._host, self._principal = host, principal
        self._context = FIRST_PROMPT_TOKENS
        self._written: int | None = None
        """Bytes of the reply so far. None while no request is known to be under way."""

    def under_way(self, text: str = "") -> None:
        self._written = (self._written or 0) + len(text.encode(errors="replace"))

    def reported(self, tokens: int = 0) -> None:
        """A request's input and output together are the next one's input."""
        self._written, self._context = None, tokens or self._context

    def turn_ended(self, model: str, *, is_cut_short: bool) -> None:
        if is_cut_short and self._written is not None:
            usage = Usage(input=self._context, output=self._written // BYTES_PER_TOKEN)
            self._host.used(uuid4().hex, self._principal, model, usage, estimated=True)
        self._written = None
