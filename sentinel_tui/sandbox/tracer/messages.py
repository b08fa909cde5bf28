"""What a session and its tracer process say to each other."""

from typing import Literal

from msgspec import Struct

from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.processes import Start
from sentinel_tui.sandbox.write_rules import WriteRules

LimitAnswer = Literal["save", "skip", "refuse"]
"""For the rest of a command's writes past its limit: save all the same, write without saving, or refuse them."""
ConnectOutcome = Literal["connected", "refused", "unchanged"]
"""The session has connected the socket itself, or the call fails, or it goes ahead inside the sandbox."""


class Watch(Struct):
    mark: str
    rules: WriteRules
    folder: str


class Flush(Struct):
    mark: str


class Answer(Struct):
    mark: str
    answer: LimitAnswer


class HeldConnect(Struct):
    """A `connect` to a port of the loopback that only the host serves."""

    call: int
    thread: int
    descriptor: int
    address: str
    port: int
    is_on_host: bool
    """The command has the host's network, so once allowed it connects by itself."""


class SettleConnect(Struct):
    mark: str
    call: int
    outcome: ConnectOutcome


class SettleInstall(Struct):
    mark: str
    thread: int
    is_allowed: bool


class Reveal(Struct):
    mark: str
    path: str


class ListStarts(Struct):
    mark: str
    thread: int


class Done(Struct):
    """The reply to each request, and the tracer's first message."""

    error: str = ""
    denials: list[Denial] = []
    new_repositories: set[str] = set()
    starts: list[Start] | None = None


class Waiting(Struct):
    """A write waits for an `Answer`."""

    mark: str
    path: str
    size: int


class Connecting(Struct):
    """A `connect` waits for a `SettleConnect`."""

    mark: str
    held: HeldConnect


class Installing(Struct):
    """A thread's first write to a dependency folder waits for a `SettleInstall`."""

    mark: str
    thread: int


class Gone(Struct):
    """The command's log is complete."""

    mark: str


Request = SettleInstall | SettleConnect | Reveal | ListStarts | Watch | Flush | Answer
Report = Installing | Connecting | Done | Waiting | Gone
