"""Adds objects to a pack that git finds but cannot read. A commit needs each of its files only to be there."""

import hashlib
import os
import struct
from collections.abc import Collection, Mapping
from itertools import accumulate
from typing import NamedTuple

_COUNT_AT = 8
_UNREADABLE = bytes(16)
"""No object has type 0."""
_LARGE = 1 << 31


class Row(NamedTuple):
    """One object in a pack's index."""

    offset: int
    crc: int


def add_placeholders(stem: str, rows: Mapping[str, Row], names: Collection[str]) -> None:
    """Changes `stem`.pack, whose objects are `rows`, and writes its index. git does not check a pack's sum."""
    size = len(next(iter(names))) // 2
    rows = dict(rows)
    os.chmod(f"{stem}.pack", 0o600)
    with open(f"{stem}.pack", "r+b") as pack:
        end = pack.seek(-size, os.SEEK_END)
        checksum = pack.read()
        rows |= {name: Row(end + place * len(_UNREADABLE), 0) for place, name in enumerate(names)}
        pack.seek(end)
        pack.write(_UNREADABLE * len(names) + checksum)
        pack.seek(_COUNT_AT)
        pack.write(struct.pack(">I", len(rows)))
    index = _index(rows) + checksum
    with open(f"{stem}.idx", "wb") as file:
        file.write(index + hashlib.new("sha1" if size == 20 else "sha256", index).digest())


def _index(rows: Mapping[str, Row]) -> bytes:
    """Version 2, as in gitformat-pack(5)."""
    names = sorted(rows)
    counts = [0] * 256
    small, large = [], list[int]()
    for name in names:
        counts[int(name[:2], 16)] += 1
        if rows[name].offset < _LARGE:
            small.append(rows[name].offset)
        else:
            small.append(_LARGE | len(large))
            large.append(rows[name].offset)
    return b"".join(
        (
            struct.pack(">4s257I", b"\xfftOc", 2, *accumulate(counts)),
            bytes.fromhex("".join(names)),
            struct.pack(f">{len(names)}I", *(rows[name].crc for name in names)),
            struct.pack(f">{len(small)}I{len(large)}Q", *small, *large),
        )
    )
