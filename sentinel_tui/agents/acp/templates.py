"""Slash commands that Sentinel fills in itself, since the agent would run the shell text in them with no tool call."""

import re
from collections.abc import Mapping

from msgspec import Struct

from sentinel_tui.agents.controls import Offer

_PLACEHOLDER = re.compile(r"\{\{args\}\}|\$ARGUMENTS")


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
    return _PLACEHOLDER.sub(lambda _: arguments, text)
