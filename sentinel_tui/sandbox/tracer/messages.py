"""What a session and its tracer process say to each other."""

from typing import Literal

from msgspec import Struct

from sentinel_tui.sandbox.write_rules import WriteRules

LimitAnswer = Literal["save", "skip", "refuse"]
"""For the rest of a command's writes past its limit: save all the same, write without saving, or refuse them."""


class Watch(Struct, tag=True):
    mark: str
    rules: WriteRules
    folder: bytes


class Flush(Struct, tag=True):
    mark: str


class Answer(Struct, tag=True):
    mark: str
    answer: LimitAnswer


class Done(Struct, tag=True):
    """The reply to each request, and the tracer's first message."""

    error: str = ""
    denials: list[tuple[str, bytes]] = []
    """The kind and the path of each."""


class Waiting(Struct, tag=True):
    """A write waits for an `Answer`."""

    mark: str
    path: bytes
    size: int


class Gone(Struct, tag=True):
    """The command's log is complete."""

    mark: str


Request = Watch | Flush | Answer
Report = Done | Waiting | Gone
