"""What the user can set about sealed commands. These are plain values, and cheap to import."""

import re
from typing import Annotated

from msgspec import Meta, Struct

_UNITS = {"KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40}


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """The [limits] table of config.toml."""

    memory: str | None = None
    """For all of a session's sealed commands together. By default three quarters of the machine's."""
    processes: Annotated[int, Meta(ge=8)] = 4096
    """Likewise. Each thread counts."""
    disk: str = "20 GB"
    """What one command may add."""
    caches: str = "10 GB"
    """A repository's cache layer is emptied when a session leaves it larger."""

    def __post_init__(self) -> None:
        for size in (self.memory, self.disk, self.caches):
            if size is not None:
                bytes_in(size)


class SealSettings(Struct, frozen=True):
    """The paths are patterns, as in `shell/data/toolchains.toml`."""

    toolchains: tuple[str, ...]
    settings: tuple[str, ...]
    caches: tuple[str, ...]
    limits: Limits


def bytes_in(size: str) -> int:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([KMGT])i?B?", size, re.IGNORECASE)
    if not found or not float(found[1]):
        raise ValueError(f'{size!r} is not a size. Write it like "500 MB" or "8 GB"')
    return int(float(found[1]) * _UNITS[f"{found[2].upper()}B"])


def size_in_words(count: int) -> str:
    unit = next((name for name in reversed(_UNITS) if count >= _UNITS[name]), "KB")
    return f"{round(count / _UNITS[unit], 1):g} {unit}"
