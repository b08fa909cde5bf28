"""What a command would do, as far as its text tells."""

from typing import Literal

from msgspec import Struct

Grade = Literal["look", "edit", "run", "reach", "opaque", "destroy"]
SEVERITY: dict[Grade, int] = {"look": 0, "edit": 1, "run": 2, "reach": 3, "opaque": 4, "destroy": 5}

Span = tuple[int, int]
Access = Literal["list", "read", "search", "write", "delete"]


class Touch(Struct, frozen=True):
    path: str
    """Absolute, with links resolved."""
    access: Access


class Segment(Struct, frozen=True):
    """One simple command of a compound."""

    span: Span
    grade: Grade
    shape: str
    why: str
    touches: tuple[Touch, ...] = ()
