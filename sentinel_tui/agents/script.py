"""A scripted model: a function from what a model would be sent to what it replies."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import Struct

from sentinel_tui.policy import preflight
from sentinel_tui.spend.usage import Usage


class Call(Struct, frozen=True):
    """A tool call in a scripted reply."""

    tool: str
    arguments: dict[str, Any]


class Message(Struct, frozen=True):
    """One message of the conversation that a script is shown."""

    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[Call, ...] = ()


class Request(Struct, frozen=True):
    """What the model was sent."""

    system: str
    messages: tuple[Message, ...]
    tools: tuple[str, ...]
    max_output: int | None = None


class Reply(Struct, frozen=True):
    """What the scripted model answers."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    usage: Usage | None = None
    """None counts a token for every four characters sent and received."""
    seconds: float = 0
    """How long the reply takes to stream."""


Script = Callable[[Request], Reply]


def is_preflight(request: Request) -> bool:
    # Claude Code puts a line of its own before any system prompt.
    return preflight.SYSTEM in request.system


def proposal(write: Sequence[str] = (".",), run: Sequence[str] = ()) -> Reply:
    """An answer to the preflight."""
    return Reply(json.dumps({"write": list(write), "exec": list(run)}))


def with_preflight(script: Script, answer: Reply | None = None) -> Script:
    """Answers the preflight, with the whole tree unless told otherwise, and leaves all else to `script`."""
    return lambda request: (answer or proposal()) if is_preflight(request) else script(request)
