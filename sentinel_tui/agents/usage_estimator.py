"""An estimate for a request that was cut short. The provider bills it, but the agent reports no usage."""

from uuid import uuid4

from sentinel_tui.agents.protocol import Host
from sentinel_tui.spend.usage import Usage

BYTES_PER_TOKEN = 3
"""For estimates. It errs toward more tokens for code."""
FIRST_PROMPT_TOKENS = 10_000
"""Stands in for an agent's instructions and tools until a request has been reported."""
NOTHING = Usage()


class UsageEstimator:
    """Follows one conversation, whose requests come one at a time."""

    def __init__(self, host: Host, principal: str) -> None:
        self._host, self._principal = host, principal
        self._context = FIRST_PROMPT_TOKENS
        self._is_sent = False
        self._written: int | None = None
        """Bytes of the reply so far. None until it begins."""

    def sent(self) -> None:
        self._is_sent = True

    def replying(self, text: str = "") -> None:
        self._written = (self._written or 0) + len(text.encode(errors="replace"))

    def reported(self, tokens: int) -> None:
        """A request's input and output together are the next one's input."""
        self._is_sent, self._written, self._context = False, None, tokens or self._context

    def ended(self, model: str, *, is_cut_short: bool, known: Usage = NOTHING) -> None:
        """Charges what was not reported. A request that failed by itself, before any reply, was not billed."""
        if known.total or self._written is not None or (self._is_sent and is_cut_short):
            usage = estimate(known, self._context, self._written or 0)
            self._host.used(uuid4().hex, self._principal, model, usage, estimated=True)
        self.reported(0)


def estimate(known: Usage, prompt_tokens: int, written_bytes: int) -> Usage:
    """Fills in what the provider had not yet reported."""
    more = max(0, written_bytes // BYTES_PER_TOKEN - known.output)
    return known + Usage(input=0 if known.prompt else prompt_tokens, output=more)
