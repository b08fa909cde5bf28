"""An upper bound on a prompt's tokens, for `Host.reserve`. No token is shorter than a byte."""

from sentinel_tui.spend.usage import Usage

PROVIDER_TOKENS = 1_000
"""Providers add their own instructions on calling tools."""
FRAMING_TOKENS = 100
"""For the marks around new messages."""
IMAGE_TOKENS = 10_000
"""Providers scale a picture down, so its bytes say nothing of its tokens."""


class PromptBound:
    """Follows one conversation, so that only what is new since the provider's last count has to be bounded.

    An adapter that sees the request calls `of_request`. One that does not calls `add` and `of_next`. Both pass each
    finished request's usage to `counted`.
    """

    def __init__(self, first_prompt: int = 0) -> None:
        """`first_prompt` is for `of_next`: the most tokens that the agent's instructions and tools can take."""
        self._counted_tokens = first_prompt + PROVIDER_TOKENS
        self._counted_bytes = 0
        self._bytes = 0
        self._sent_bytes = 0

    def of_request(self, size: int) -> int:
        """`size` is in UTF-8 bytes, of the instructions, tools and messages together."""
        if size < self._counted_bytes:
            # The conversation was compacted or replaced, so the last count says nothing of it.
            self._counted_tokens, self._counted_bytes = PROVIDER_TOKENS, 0
        self._bytes = size
        return self.of_next()

    def add(self, text: str) -> None:
        """Notes text that joins the conversation and that the model did not write: a prompt, or a tool's result."""
        self._bytes += len(text.encode(errors="replace")) + FRAMING_TOKENS

    def of_next(self) -> int:
        self._sent_bytes = self._bytes
        return self._counted_tokens + self._bytes - self._counted_bytes + FRAMING_TOKENS

    def counted(self, usage: Usage) -> None:
        """The reply counts too, since its hidden reasoning may be sent back."""
        if usage.prompt:
            self._counted_tokens, self._counted_bytes = usage.total, self._sent_bytes
