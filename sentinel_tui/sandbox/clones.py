"""Saves files before an untraced command that may change them, and writes the log that a tracer would have.

This is for the few paths that are writable although no checkpoint holds them. A file is copied again only once it has
changed, and each command's folder gets a hard link to the copy.
"""

import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from msgspec import Struct

from sentinel_tui.repo.build_output import folder_kind, is_compiled, kind_by_name
from sentinel_tui.repo.write_log import LOG, Before, Ended, FileStamp, Record, Writing, Written, encode, file_stamp
from sentinel_tui.sandbox.path_index import list_folder

MAX_FILES = 5_000
MAX_BYTES = 256 << 20
MAX_LISTED = 20_000
Listing = dict[str, os.stat_result]


class _Command(Struct):
    log: Path
    listed: set[str] = set()
    logged: set[str] = set()
    tops: set[str] = set()


class Clones:
    """For one session, whose own `folder` holds the copies."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._copies: dict[str, tuple[tuple[FileStamp, int], Path]] = {}
        """For each file, its stamp and change time when it was copied, and the copy."""
        self._commands: dict[str, _Command] = {}

    def begin(self, mark: str, log: Path, tops: Iterable[str], is_guarded: Callable[[str], bool]) -> list[str]:
        """Saves what is at and beneath each of `tops`, in their order. Returns those that could not be saved."""
        log.mkdir(parents=True, exist_ok=True)
        command = self._commands[mark] = _Command(log)
        needed: Listing = {}
        unsaved = []
        for top in tops:
            listing = self._list(top)
            more = {path: status for path, status in listing.items() if not (path in needed or is_guarded(path))}
            more = {path: status for path, status in more.items() if not _is_made_again(path, status)}
            if len(listing) < MAX_LISTED and _fits([*needed.values(), *more.values()]) and self._save(command, more):
                needed |= more
                command.listed.update(listing)
                command.tops.add(top)
            else:
                unsaved.append(top)
        for path in self._copies.keys() - needed.keys():
            self._copies.pop(path)[1].unlink(missing_ok=True)
        return unsaved

    def end(self, mark: str, new_tops: Iterable[str]) -> None:
        """Completes the log of a command that has ended. It made all that is in `new_tops`."""
        command = self._commands.pop(mark, None)
        if command is None:
            return
        made = {path for top in (*command.tops, *new_tops) for path in self._list(top)} - command.listed
        records: list[Record] = [Writing(os.fsencode(path), Before("absent")) for path in sorted(made)]
        records += [Written(os.fsencode(path), _stamp_now(path)) for path in sorted(command.logged | made)]
        with suppress(FileNotFoundError):  # The step was given up, and its folder with it.
            _append(command.log, [*records, Ended()])

    def _list(self, top: str) -> Listing:
        """Up to the limit, and without the caches and dependency folders beneath."""
        listing: Listing = {}
        pending = [top]
        while pending and len(listing) < MAX_LISTED:
            path = pending.pop()
            try:
                status = os.lstat(path)
            except OSError:
                continue
            if stat.S_ISDIR(status.st_mode):
                if path != top and is_tools_own(path, top):
                    continue
                pending += [entry.path for entry in list_folder(path)]
            listing[path] = status
        return listing

    def _save(self, command: _Command, listing: Listing) -> bool:
        try:
            records = [Writing(os.fsencode(path), self._before(command, path, listing[path])) for path in listing]
        except OSError:
            return False
        _append(command.log, records)
        command.logged.update(listing)
        return True

    def _before(self, command: _Command, path: str, status: os.stat_result) -> Before:
        stamp = file_stamp(status)
        if stat.S_ISDIR(status.st_mode):
            return Before("folder", stamp)
        if stat.S_ISLNK(status.st_mode):
            return Before("link", stamp, target=os.readlink(os.fsencode(path)))
        if not stat.S_ISREG(status.st_mode):
            return Before("special", stamp)
        copy, name = self._copy_of(path, (stamp, status.st_ctime_ns)), uuid4().hex
        try:
            os.link(copy, command.log / name)
        except OSError:
            shutil.copyfile(copy, command.log / name)
        return Before("file", stamp, name)

    def _copy_of(self, path: str, state: tuple[FileStamp, int]) -> Path:
        if path in self._copies and self._copies[path][0] != state:
            self._copies.pop(path)[1].unlink(missing_ok=True)
        if path not in self._copies:
            self._folder.mkdir(exist_ok=True)
            self._copies[path] = state, shutil.copyfile(path, self._folder / uuid4().hex, follow_symlinks=False)
        return self._copies[path][1]


def is_tools_own(folder: str, top: str) -> bool:
    """For a folder beneath the ignored one `top`. There a name such as `vendor` means nothing."""
    kind = folder_kind(folder, os.path.dirname(top))
    return kind == "built" or (kind == "dependencies" and kind_by_name(folder, is_highest=False) == kind)


def _is_made_again(path: str, status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and is_compiled(path)


def _fits(statuses: Collection[os.stat_result]) -> bool:
    return len(statuses) <= MAX_FILES and sum(status.st_size for status in statuses) <= MAX_BYTES


def _stamp_now(path: str) -> FileStamp | None:
    try:
        return file_stamp(os.lstat(path))
    except OSError:
        return None


def _append(folder: Path, records: Iterable[Record]) -> None:
    data = b"".join(map(encode, records))
    with (folder / LOG).open("ab") as log:
        log.write(data)
