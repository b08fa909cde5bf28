"""What a session and its tracer process say to each other."""

from typing import Literal

from msgspec import Struct

from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.write_rules import WriteRules

LimitAnswer = Literal["save", "skip", "refuse"]
"""For the rest of a command's writes past its limit: save all the same, write without saving, or refuse them."""


class Watch(Struct):
    mark: str
    rules: WriteRules
    folder: str


class Flush(Struct):
    mark: str


class Answer(Struct):
    mark: str
    answer: LimitAnswer


class Done(Struct):
    """The reply to each request, and the tracer's first message."""

    error: str = ""
    denials: list[Denial] = []


class Waiting(Struct):
    """A write waits for an `Answer`."""

    mark: str
    path: str
    size: int


class Gone(Struct):
    """The command's log is complete."""

    mark: str


Request = Watch | Flush | Answer
Report = Done | Waiting | Gone
