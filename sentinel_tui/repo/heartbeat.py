"""Touches a session's files every second, so that their times tell when its processes were last alive."""

import os
from contextlib import suppress

BEAT_SECONDS = 1.0
LATEST_BEAT_SECONDS = 3.0
"""With no beat for this long, whatever made them has gone too."""
ENDED = ".ended"


def beat(stem: str, *, is_last: bool = False) -> None:
    """Touches each file whose path begins with `stem`. The last beat renames it, so that its time is known as final."""
    folder, start = os.path.split(stem)
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.startswith(start) and not name.endswith(ENDED):
                with suppress(OSError):
                    path = os.path.join(folder, name)
                    os.utime(path)
                    if is_last:
                        os.rename(path, path + ENDED)
