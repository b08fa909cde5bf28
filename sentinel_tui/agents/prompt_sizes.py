"""An upper bound on a prompt's tokens, where the requests of many conversations come mixed, as they do to a plugin."""

from collections import Counter, deque

from sentinel_tui.agents.prompt_bound import FRAMING_TOKENS, PROVIDER_TOKENS
from sentinel_tui.spend.usage import Usage

Prompt = Counter[tuple[str, int]]
"""Each message, tool or other field of a request, as its digest and its size in bytes."""
REMEMBERED = 64
"""Conversations. One that is forgotten is only bounded less tightly."""


class PromptSizes:
    """A token takes at least a byte. What an earlier prompt also held takes no more than was counted for that one."""

    def __init__(self) -> None:
        self._counted: deque[tuple[Prompt, int]] = deque(maxlen=REMEMBERED)

    def bound(self, prompt: Prompt) -> int:
        bounds = [_bytes(prompt) + PROVIDER_TOKENS]
        for earlier, tokens in reversed(self._counted):
            bounds.append(tokens + _bytes(prompt - earlier) + FRAMING_TOKENS)
            if earlier <= prompt:
                return bounds[-1]
        return min(bounds)

    def counted(self, prompt: Prompt, usage: Usage) -> None:
        """Replaces the counts of the prompts that this one continues. Its reply's reasoning may be sent back too."""
        others = [(earlier, tokens) for earlier, tokens in self._counted if not earlier <= prompt]
        self._counted = deque([*others, (prompt, usage.total)], maxlen=REMEMBERED)


def _bytes(prompt: Prompt) -> int:
    return sum(size for _, size in prompt.elements())
