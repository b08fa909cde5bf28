"""Finds what a command wrote to its scratch home folder that it may have meant for the real one."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress

from sentinel_tui.repo.classify import is_secret_place, why_protected_name
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.sandbox.path_index import list_folder

MAX_ENTRIES = 300
MAX_NAMED = 5
_OBEYED = lazy(r"/\.[\w.-]*rc$|/(pip\.conf|uv\.toml|go/env|\.m2/settings\.xml)$|/\.gradle/init\.|/\.local/bin/")
_TOOL_STATE = lazy(r"history$|hsts?$|/telemetry/|/\.(npm|cargo|gradle|local/state)/|\.(lock|log)$")


class ScratchHome:
    def __init__(self, folder: str, home: str) -> None:
        self._folder = folder
        self._home = home
        self._seen: dict[str, int] = {}

    def review(self, mount_points: Collection[str]) -> list[str]:
        """Returns a note for the agent, if there is any. Removes the settings that a later command would obey."""
        written = []
        for entry in self._files():
            relative = entry.path[len(self._folder) :]
            if self._home + relative in mount_points:
                continue
            with suppress(OSError):
                stamp = entry.stat(follow_symlinks=False).st_ctime_ns
                if why_protected_name(f"/.{relative}") or is_secret_place(relative) or _OBEYED.search(relative):
                    os.unlink(entry.path)
                    written.append(f"~{relative}")
                elif self._seen.get(relative) != stamp and self._looks_real(relative):
                    written.append(f"~{relative}")
                self._seen[relative] = stamp
        if not written:
            return []
        return [
            f"The person's home folder was not changed: {', '.join(sorted(written)[:MAX_NAMED])} went to the sandbox's "
            "scratch home, which is thrown away. To change the real file, use your file tools, and the person is asked."
        ]

    def _looks_real(self, relative: str) -> bool:
        if _TOOL_STATE.search(relative):
            return False
        is_in_tool_folder = relative.startswith("/.") and relative.count("/") > 1
        return not is_in_tool_folder or os.path.lexists(self._home + relative)

    def _files(self) -> Iterator[os.DirEntry[str]]:
        """The highest ones."""
        entries = list_folder(self._folder)
        for count, entry in enumerate(entries):
            if not entry.is_dir(follow_symlinks=False):
                yield entry
            elif count < MAX_ENTRIES and entry.name not in ("_logs", "telemetry", "daemon"):
                entries += list_folder(entry.path)[:MAX_ENTRIES]
