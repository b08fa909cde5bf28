"""Patterns that are compiled when first used: one command needs few of them, and compiling all would slow start-up."""

import re
from typing import Any, AnyStr, cast


class _Lazy:
    """Stands in for a compiled pattern, and compiles it at the first use."""

    def __init__(self, pattern: Any, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(*self._source), name)
        setattr(self, name, found)
        return found


def lazy(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    return cast("re.Pattern[AnyStr]", _Lazy(pattern, flags))
