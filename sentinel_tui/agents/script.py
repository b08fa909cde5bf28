"""A scripted model: a function from what a model would be sent to what it replies."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from sentinel_tui.spend.usage import Usage


class Call(Struct, frozen=True):
    tool: str
    arguments: dict[str, Any]


class Message(Struct, frozen=True):
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[Call, ...] = ()


class Request(Struct, frozen=True):
    system: str
    messages: tuple[Message, ...]
    tools: tuple[str, ...]
    max_output: int | None = None


class Reply(Struct, frozen=True):
    text: str = ""
    calls: tuple[Call, ...] = ()
    usage: Usage | None = None
    """None counts a token for every four characters sent and received."""
    seconds: float = 0
    """How long the reply takes to stream."""


Script = Callable[[Request], Reply]
