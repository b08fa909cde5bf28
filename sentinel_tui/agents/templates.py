"""Slash commands that Sentinel fills in itself, since the agent would run the shell text in them with no tool call."""

import re
import shlex
from collections.abc import Mapping

from msgspec import Struct

from sentinel_tui.agents.controls import Offer

_PLACEHOLDER = re.compile(r"\{\{args\}\}|\$ARGUMENTS\[(?P<index>\d{1,3})\]|\$ARGUMENTS|\$@|\$(?P<number>\d)(?!\d)")


class Template(Struct, frozen=True):
    """The prompt that a command stands for."""

    text: str
    description: str = ""
    first_number: int = 1
    """Claude Code calls the first argument `$0`, and the others `$1`."""

    def with_arguments(self, arguments: str) -> str:
        if not _PLACEHOLDER.search(self.text):
            return f"{self.text}\n\n{arguments}".strip()
        words = _words(arguments)
        last = max(int(each["number"] or 0) for each in _PLACEHOLDER.finditer(self.text))

        def value(placeholder: re.Match[str]) -> str:
            if placeholder["index"]:
                return " ".join(words[int(placeholder["index"]) :][:1])
            if not placeholder["number"]:
                return arguments
            number = int(placeholder["number"])
            if number < self.first_number:
                return placeholder[0]
            # The highest number takes all the words that are left.
            left = words[number - self.first_number :]
            return " ".join(left if number == last else left[:1])

        return _PLACEHOLDER.sub(value, self.text)


def offers(templates: Mapping[str, Template]) -> list[Offer]:
    return [Offer(name, template.description) for name, template in sorted(templates.items())]


def filled_in(prompt: str, templates: Mapping[str, Template]) -> str:
    """A prompt that names no command stays as it is."""
    named = re.fullmatch(r"/(\S+)\s*(.*)", prompt.strip(), re.DOTALL)
    if not named or named[1] not in templates:
        return prompt
    return templates[named[1]].with_arguments(named[2])


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:
        return arguments.split()
