"""Slash commands that Sentinel fills in itself, since the agent would run the shell text in them with no tool call."""

import re
import shlex
from collections.abc import Mapping

from msgspec import Struct

from sentinel_tui.agents.controls import Offer

_PLACEHOLDER = re.compile(r"\{\{args\}\}|\$ARGUMENTS|\$([1-9])(?!\d)")


class Template(Struct, frozen=True):
    """The prompt that a command stands for."""

    text: str
    description: str = ""


def offers(templates: Mapping[str, Template]) -> list[Offer]:
    return [Offer(name, template.description) for name, template in sorted(templates.items())]


def filled_in(prompt: str, templates: Mapping[str, Template]) -> str:
    """A prompt that names no command stays as it is."""
    named = re.fullmatch(r"/(\S+)\s*(.*)", prompt.strip(), re.DOTALL)
    if not named or named[1] not in templates:
        return prompt
    text, arguments = templates[named[1]].text, named[2]
    if not _PLACEHOLDER.search(text):
        return f"{text}\n\n{arguments}".strip()
    words = _words(arguments)
    last = max(int(number or 0) for number in _PLACEHOLDER.findall(text))

    def value(placeholder: re.Match[str]) -> str:
        if not placeholder[1]:
            return arguments
        number = int(placeholder[1])
        # The highest number takes all the words that are left.
        return " ".join(words[number - 1 : None if number == last else number])

    return _PLACEHOLDER.sub(value, text)


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:
        return arguments.split()
