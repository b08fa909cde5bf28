"""An upper bound on a prompt's tokens, for `Host.reserve`. No token is shorter than a byte."""

from sentinel_tui.spend.usage import Usage

PROVIDER_TOKENS = 1_000
"""Providers add their own instructions on calling tools."""
FRAMING_TOKENS = 100
"""For the marks around new messages."""
IMAGE_TOKENS = 10_000
"""Providers scale a picture down, so its bytes say nothing of its tokens."""


class PromptBound:
    """Follows one conversation, so that only what is new since the provider's last count has to be bounded."""

    def __init__(self) -> None:
        self._counted_tokens = PROVIDER_TOKENS
        self._counted_bytes = 0
        self._sent_bytes = 0

    def of_request(self, size: int) -> int:
        """`size` is in UTF-8 bytes, of the instructions, tools and messages together."""
        if size < self._counted_bytes:
            # The conversation was compacted or replaced, so the last count says nothing of it.
            self._counted_tokens, self._counted_bytes = PROVIDER_TOKENS, 0
        self._sent_bytes = size
        return self._counted_tokens + size - self._counted_bytes + FRAMING_TOKENS

    def counted(self, usage: Usage) -> None:
        """Takes a finished request's usage. The reply counts too, since its hidden reasoning may be sent back."""
        if usage.prompt:
            self._counted_tokens, self._counted_bytes = usage.total, self._sent_bytes
