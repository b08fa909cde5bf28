"""Reads a file's new access and modification times, which each call lays out in its own way."""

import errno
import struct
from typing import Literal, NamedTuple

from sentinel_tui.sandbox.tracer.caller import Caller
from sentinel_tui.sandbox.tracer.kernel import failure


class Layout(NamedTuple):
    fields: struct.Struct
    unit: Literal["seconds", "microseconds", "nanoseconds"]


SECONDS = Layout(struct.Struct("2q"), "seconds")
MICROSECONDS = Layout(struct.Struct("4q"), "microseconds")
NANOSECONDS = Layout(struct.Struct("4q"), "nanoseconds")
SECONDS_32 = Layout(struct.Struct("2i"), "seconds")
MICROSECONDS_32 = Layout(struct.Struct("4i"), "microseconds")
NANOSECONDS_32 = Layout(struct.Struct("4i"), "nanoseconds")
PADDED = Layout(struct.Struct("qI4xqI4x"), "nanoseconds")
"""A 32-bit program's times with 64-bit seconds."""


def read(caller: Caller, address: int, layout: Layout) -> bytes:
    """Returns them as the tracer's own `utimensat` takes them."""
    values = layout.fields.unpack(caller.read(address, layout.fields.size))
    if layout.unit == "nanoseconds":
        return NANOSECONDS.fields.pack(*values)
    if layout.unit == "seconds":
        accessed, modified = values
        return NANOSECONDS.fields.pack(accessed, 0, modified, 0)
    accessed, accessed_part, modified, modified_part = values
    if not (0 <= accessed_part < 10**6 and 0 <= modified_part < 10**6):
        raise failure(errno.EINVAL)
    return NANOSECONDS.fields.pack(accessed, accessed_part * 1000, modified, modified_part * 1000)
