"""Bounds the work of reading one command, which loops and variables could otherwise multiply."""

from sentinel_tui.shell.syntax import TooLarge

MAX_STEPS = 20_000
"""Simple commands, counting each round of a loop."""
MAX_WORDS = 20_000
"""In one simple command, as it is written."""
MAX_CHARACTERS = 4_000_000
"""Of expanded words, in all."""


class WorkLimit:
    """Counts steps and characters, and raises TooLarge past a limit."""

    def __init__(self) -> None:
        self._steps = self._characters = 0

    def step(self, names_in_state: int) -> None:
        self._steps += 1
        self._characters += names_in_state
        if self._steps > MAX_STEPS:
            raise TooLarge(f"it runs more than {MAX_STEPS:,} commands")

    def spend(self, characters: int) -> None:
        self._characters += characters
        if self._characters > MAX_CHARACTERS:
            raise TooLarge(f"it expands to more than {MAX_CHARACTERS:,} characters")
