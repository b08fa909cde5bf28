"""Translates a mount table into the library's four lists of paths.

A table may change its answer at any depth. The lists cannot: nothing is writable again beneath a path that is denied,
and on macOS nothing is readable again beneath a path that is denied inside an allowed one.
"""

import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sentinel_tui.repo.paths import parents, upwards, within, within_any
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.path_index import list_folder

MAX_NEIGHBOURS = 200
"""So many paths may be denied one by one, to leave open what lies among them."""


class PathRules(NamedTuple):
    deny_read: list[str]
    allow_read: list[str]
    allow_write: list[str]
    deny_write: list[str]

    def as_patterns(self) -> "PathRules":
        """On macOS the library takes a path with a wildcard in it for a pattern. Raises OSError if one cannot be."""
        return PathRules(
            deny_read=list(map(_pattern, self.deny_read)),
            allow_read=[pattern for path in self.allow_read for pattern in _exact_patterns(path)],
            allow_write=[pattern for path in self.allow_write for pattern in _exact_patterns(path)],
            deny_write=list(map(_pattern, self.deny_write)),
        )


def path_rules(mounts: MountTable, root: str) -> PathRules:
    """Where the lists cannot say what the table does, the table is narrowed first, so that it stays true."""
    while closed := next(_unsayable(mounts, root), ""):
        mounts.close(closed)
    table = {**mounts.entries(), **dict.fromkeys(mounts.shared.values(), "read")}
    writable, read_only = _changes({path: access == "write" for path, access in table.items()})
    hidden, shown = _changes({path: access not in ("read", "write") for path, access in table.items()})
    deny_read = [each for path in hidden for each in (_around(path, shown) if within_any(path, shown) else [path])]
    return PathRules(
        deny_read=deny_read,
        allow_read=[path for path in shown if within_any(path, deny_read)],
        allow_write=writable,
        deny_write=[each for path in read_only for each in _around(path, writable)],
    )


def _changes(table: dict[str, bool]) -> tuple[list[str], list[str]]:
    """The paths at which a property begins, and those at which it ends. `/` lacks it."""
    begins: list[str] = []
    ends: list[str] = []
    for path in sorted(table.keys() - {"/"}):
        if table[path] != next(table[each] for each in parents(path) if each in table):
            (begins if table[path] else ends).append(path)
    return begins, ends


def _unsayable(mounts: MountTable, root: str) -> Iterator[str]:
    """The writable folders to give up, because of a read-only folder that lies between two of them.

    Denying its entries one by one leaves new names open. In the tree the after-check judges those. Outside it nothing
    would, so the outer folder, which is a temp folder, is given up.
    """
    writable, read_only = _changes({path: access == "write" for path, access in mounts.entries().items()})
    for folder in read_only:
        inner = [path for path in writable if within(path, folder)]
        if inner and not within(folder, root):
            yield next(each for each in parents(folder) if each in writable)
        elif len(_around(folder, inner)) > MAX_NEIGHBOURS:
            yield from inner


def _around(folder: str, kept: Collection[str]) -> list[str]:
    """The folder itself or, if something is kept in it, all else that it now holds."""
    inner = [path for path in kept if path.startswith(f"{folder}/")]
    if not inner:
        return [folder]
    # A link is no more than a name for something that has its own rule.
    entries = [entry.path for entry in list_folder(folder) if not entry.is_symlink() and entry.path not in inner]
    return [each for path in entries for each in _around(path, inner)]


def _pattern(path: str) -> str:
    """It matches the path, and at most its like with another character in place of a `*` or `?`."""
    return path.replace("[", "[[]").replace("*", "?")


def _exact_patterns(path: str) -> list[str]:
    if "*" in path or "?" in path:
        name = next(each for each in upwards(path) if {"*", "?"} & set(os.path.basename(each)))
        raise OSError(f"the sandbox cannot open {name}, whose name holds * or ?")
    if "[" in path or "]" in path:
        return [_pattern(path), f"{_pattern(path)}/**"]
    return [path]
