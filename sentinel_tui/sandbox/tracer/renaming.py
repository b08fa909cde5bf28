"""Lists the paths that a rename changes."""

import os
import stat
from collections.abc import Iterator

from sentinel_tui.sandbox.tracer.recording import Change, Recording
from sentinel_tui.sandbox.tracer.resolution import Place

NO_REPLACE, EXCHANGE = 1, 2


def changes_of_rename(source: Place, target: Place, flags: int, recording: Recording) -> list[Change]:
    """Raises OSError if a hidden secret would be moved into view, or a hard link into a git folder."""
    is_exchange = bool(flags & EXCHANGE)
    moves = [(source, target), (target, source)] if is_exchange else [(source, target)]
    now: dict[str, os.stat_result] = {}
    then: dict[str, os.stat_result] = {}
    if target.status:
        now[target.path] = target.status
    for start, end in moves:
        for ending, status in _contents(start):
            recording.check_read(start.path + ending)
            if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                recording.check_shared_name(start.path + ending, end.path + ending)
            if stat.S_ISLNK(status.st_mode):
                recording.check_link(end.path + ending)
            recording.links.note_move(status, end.path + ending)
            now[start.path + ending] = status
            then[end.path + ending] = status
    changes = [
        Change(path, "remove", status, stat.S_ISDIR(status.st_mode)) for path, status in now.items() if path not in then
    ]
    for path, status in then.items():
        is_folder = stat.S_ISDIR(status.st_mode)
        if path in now:
            changes.append(Change(path, "change", now[path], is_folder, is_dropped=not is_exchange))
        else:
            changes.append(Change(path, "create", None, is_folder))
    return changes


def _contents(top: Place) -> Iterator[tuple[str, os.stat_result]]:
    """The thing itself and all beneath it, each by what its path adds to that of the top."""
    pending = [("", top.status)] if top.status else []
    while pending:
        ending, status = pending.pop()
        yield ending, status
        if stat.S_ISDIR(status.st_mode):
            with os.scandir(top.reach + ending) as entries:
                pending += [(f"{ending}/{entry.name}", entry.stat(follow_symlinks=False)) for entry in entries]
