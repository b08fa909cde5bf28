"""Levels of reasoning, for adapters whose agent does not check them."""

from collections.abc import Sequence

from sentinel_tui.agents.protocol import ConfigError

COMMON_EFFORTS = ("low", "medium", "high")
"""Offered for a model of which nothing is known."""


def check_effort(level: str, levels: Sequence[str], model: str) -> None:
    if not levels:
        raise ConfigError(f"{model} has no levels of effort.", "Leave out --effort, or choose another model.")
    if level not in levels:
        raise ConfigError(f"{model} has no effort {level!r}.", f"Choose one of: {', '.join(levels)}.")
