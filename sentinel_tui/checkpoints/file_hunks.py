"""One file's standing changes as hunks, each with its id, author and patch headers."""

import hashlib
import os
import zlib
from base64 import b85encode
from collections.abc import Callable, Container, Iterator
from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from sentinel_tui.checkpoints import line_groups, line_history
from sentinel_tui.checkpoints.diffs import git_mode
from sentinel_tui.checkpoints.file_history import MAX_TEXT_BYTES, FileState, Read, Version, text_of
from sentinel_tui.checkpoints.hunks import Author, ChangedFile, Hunk, HunkKind
from sentinel_tui.checkpoints.line_groups import Group, Numbering
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.trees import Entry, is_kind
from sentinel_tui.repo.classify import holds_secret, is_secret_name
from sentinel_tui.repo.links import has_secret_link

ID_LENGTH = 12
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_LENGTH_LETTERS = ascii_uppercase + ascii_lowercase


class Source(NamedTuple):
    """What the files of one review share."""

    root: Path
    store: HistoryStore
    chosen: Container[str]
    """The checkpoints whose changes it shows."""
    author: Callable[[str], Author]
    read: Read
    worktree_of: Callable[[str], str] = lambda path: ""


def is_private(source: Source, path: str, entries: list[Entry | None]) -> bool:
    """Whether any of these versions is ignored or holds a secret."""
    sides = [entry for entry in entries if entry]
    top = os.path.normpath(source.root / source.worktree_of(path))
    if any(side.private for side in sides) or has_secret_link(os.path.normpath(source.root / path), top):
        return True
    by_name = is_secret_name(f"/./{path}")
    if by_name is None:
        return any(holds_secret(path, source.read(side.sha)) for side in sides if side.kind == "file")
    return by_name


class FileHunks:
    """Works them all out when it is made, for which the store must be open."""

    def __init__(self, source: Source, state: FileState) -> None:
        self._source = source
        self.state = state
        self.tracked: dict[str, list[int]] = {}
        """For each hunk of lines, the index in `state.lines` of what each of its lines changes."""
        self.before: dict[HunkKind, Version] = {}
        """What a hunk of each other kind goes back to."""
        self._changed: dict[int, str] = {}
        versions = [*state.earlier, Version("", state.path, state.entry)]
        self._steps = list(pairwise(versions))
        entries = [each.entry for each in versions]
        self._is_private = any(is_private(source, path, entries) for path in {each.path for each in versions})
        self._is_text = state.lines is not None and not self._is_private
        self._origin = self._earliest(lambda old, new: (old.entry is None) != (new.entry is None))
        self.is_new = bool(self._origin and self._origin.entry is None and state.entry)
        self.last_entry = next((entry for entry in reversed(entries) if entry), None)
        self.hunks = (*self._rename_and_mode(), *self._contents())

    def summary(self) -> ChangedFile:
        state, marks = self.state, [line.mark for hunk in self.hunks for line in hunk.lines]
        old = next((self.before[kind].entry for kind in ("file", "mode") if kind in self.before), self.last_entry)
        moved = self.before.get("rename")
        return describe(
            state.path,
            None if self.is_new else old,
            state.entry,
            (marks.count("+"), marks.count("-")),
            old_path=moved.path if moved else "",
            binary=not self._is_text and not self._is_private,
            private=self._is_private,
        )

    def contents(self) -> tuple[bytes | None, bytes | None]:
        if not self._is_text:
            return None, None
        lines = self.state.lines or []
        old = [line.text for index, line in enumerate(lines) if bool(line.removed_by) == (index in self._changed)]
        new = b"".join(line.text for line in lines if not line.removed_by)
        return None if self.is_new else line_history.join(old), new if self.state.entry else None

    def _earliest(self, differ: Callable[[Version, Version], bool]) -> Version | None:
        """The version before the latest unbroken run of chosen changes of this sort, under its last checkpoint."""
        found = None
        for old, new in reversed(self._steps):
            if differ(old, new):
                if old.checkpoint not in self._source.chosen:
                    break
                found = old._replace(checkpoint=found.checkpoint if found else old.checkpoint)
        return found

    def _rename_and_mode(self) -> Iterator[Hunk]:
        path, entry = self.state.path, self.state.entry
        if entry is None or self.is_new:
            return
        moved = self._earliest(lambda old, new: old.path != new.path)
        if moved and moved.path != path:
            names = f"similarity index 100%\nrename from {_quoted(moved.path)}\nrename to {_quoted(path)}\n"
            yield self._whole("rename", moved, f"Renamed from {moved.path}", _title(moved.path, path) + names)
        was = self._earliest(lambda old, new: _permissions(old.entry) != _permissions(new.entry))
        if was and was.entry and was.entry.kind == entry.kind == "file" and was.entry.mode != entry.mode:
            modes = f"old mode {git_mode(was.entry)}\nnew mode {git_mode(entry)}\n"
            yield self._whole("mode", was, f"Mode {was.entry.mode:o}, then {entry.mode:o}", _title(path, path) + modes)

    def _contents(self) -> Iterator[Hunk]:
        state = self.state
        was = self._earliest(lambda old, new: _content_id(old.entry) != _content_id(new.entry))
        if was and self._is_text and text_of(self._source.store, was.entry, self._source.read) is None:
            self._is_text = False
        if state.entry is None and not (self._origin and self._origin.entry):
            return
        if self._is_text:
            lines = state.lines or []
            self._changed = line_groups.owners(lines, self._source.chosen)
            groups = line_groups.groups(lines, self._changed)
            if groups and self._origin and state.entry is None:
                groups = [Group(self._origin.checkpoint, list(self._changed))]
            numbering = Numbering(lines, self._changed)
            yield from (self._of_lines(group, numbering) for group in groups)
            if groups or (state.entry and not (self.is_new and not line_history.present(lines))):
                return
            was = self._origin
        if was and _content_id(was.entry) != _content_id(state.entry):
            yield self._whole("file", was, *self._about_file(was.entry))

    def _of_lines(self, group: Group, numbering: Numbering) -> Hunk:
        path, lines = self.state.path, self.state.lines or []
        rows, indexes = numbering.rows(group)
        first = lines[group.indexes[0]]
        place = (first.removed_by, first.removed_at) if first.removed_by else (first.added_by, first.added_at)
        content = [(b"-" if lines[index].removed_by else b"+") + lines[index].text for index in group.indexes]
        id = _id(path, f"{group.checkpoint} {place}", *content)
        self.tracked[id] = indexes
        is_whole = self.is_new and all(row.mark == "+" for row in rows)
        header = _header(path, None if is_whole else self.last_entry, self.state.entry)
        header += _names(path, has_old=not is_whole, has_new=self.state.entry is not None)
        return Hunk(id, path, self._source.author(group.checkpoint), rows, header=header)

    def _whole(self, kind: HunkKind, before: Version, summary: str, header: str) -> Hunk:
        """A secret's id is not made from its contents, which could then be guessed."""
        self.before[kind] = before
        content = summary.encode(errors="surrogateescape")
        if kind == "file" and not self._is_private:
            content = _content_id(before.entry) + _content_id(self.state.entry)
        id = _id(self.state.path, f"{before.checkpoint} {kind}", content)
        return Hunk(id, self.state.path, self._source.author(before.checkpoint), (), kind, summary, header)

    def _about_file(self, old: Entry | None) -> tuple[str, str]:
        """The summary and the patch of a change that has no lines to show."""
        path, new = self.state.path, self.state.entry
        if is_kind(old, "uncovered") or is_kind(new, "uncovered"):
            return "Too large or no ordinary file: contents not shown", _title(path, path)
        header = _header(path, old, new)
        if self._is_private:
            return "Ignored or secret file: contents not shown", header
        sizes = [self._size(old), self._size(new)]
        if max(sizes) > MAX_TEXT_BYTES:
            return f"Large file: {sizes[0]:,} bytes, then {sizes[1]:,}", header
        if not any(sizes):
            return "Empty file", header
        summary = f"Binary file: {sizes[0]:,} bytes, then {sizes[1]:,}"
        if is_kind(old, "link") or is_kind(new, "link"):
            summary = f"Was {self._named(old)}, and is now {self._named(new)}"
        if old and new and old.kind != new.kind:
            return summary, self._binary_patch(old, None) + self._binary_patch(None, new)
        return summary, self._binary_patch(old, new)

    def _size(self, entry: Entry | None) -> int:
        if entry and entry.is_chunked:
            return self._source.store.objects.size(entry.sha)
        return len(self._data(entry))

    def _data(self, entry: Entry | None) -> bytes:
        return self._source.read(entry.sha) if entry else b""

    def _named(self, entry: Entry | None) -> str:
        if is_kind(entry, "link"):
            return f"a link to {os.fsdecode(self._data(entry))}"
        return "a file" if entry else "nothing"

    def _binary_patch(self, old: Entry | None, new: Entry | None) -> str:
        ids = "..".join(entry.sha.hex() if entry else "0" * 40 for entry in (old, new))
        mode = f" {git_mode(new)}" if old and new else ""
        body = _literal(self._data(new)) + _literal(self._data(old))
        return f"{_header(self.state.path, old, new)}index {ids}{mode}\nGIT binary patch\n{body}"


def describe(
    path: str,
    old: Entry | None,
    new: Entry | None,
    counts: tuple[int, int],
    *,
    old_path: str = "",
    binary: bool = False,
    private: bool = False,
) -> ChangedFile:
    facts = (*counts, binary, private, git_mode(new) if new and new.kind != "uncovered" else "")
    if old is None:
        return ChangedFile(path, "added", "", *facts)
    if new is None:
        return ChangedFile(path, "deleted", "", *facts)
    return ChangedFile(path, "renamed" if old_path else "changed", old_path, *facts)


def _content_id(entry: Entry | None) -> bytes:
    return entry.kind.encode() + entry.sha if entry else b""


def _permissions(entry: Entry | None) -> int | None:
    return entry.mode if entry else None


def _id(path: str, place: str, *content: bytes) -> str:
    return hashlib.sha256(b"\0".join([os.fsencode(path), place.encode(), *content])).hexdigest()[:ID_LENGTH]


def _quoted(path: str) -> str:
    """As git writes a name in a patch."""
    if path.isprintable() and '"' not in path and "\\" not in path:
        return path
    return '"' + "".join(map(_escaped, path)) + '"'


def _escaped(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isprintable():
        return character
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(character))


def _title(old: str, new: str) -> str:
    return f"diff --git {_quoted('a/' + old)} {_quoted('b/' + new)}\n"


def _header(path: str, old: Entry | None, new: Entry | None) -> str:
    if new and not old:
        return f"{_title(path, path)}new file mode {git_mode(new)}\n"
    if old and not new:
        return f"{_title(path, path)}deleted file mode {git_mode(old)}\n"
    return _title(path, path)


def _names(path: str, *, has_old: bool, has_new: bool) -> str:
    end = "\t" if " " in path else ""  # as git ends a name that holds a space
    old = _quoted("a/" + path) + end if has_old else "/dev/null"
    new = _quoted("b/" + path) + end if has_new else "/dev/null"
    return f"--- {old}\n+++ {new}\n"


def _literal(data: bytes) -> str:
    """One side of git's binary patch."""
    packed, width = zlib.compress(data, 1), len(_LENGTH_LETTERS)
    parts = (packed[start : start + width] for start in range(0, len(packed), width))
    rows = (f"{_LENGTH_LETTERS[len(part) - 1]}{b85encode(part, pad=True).decode()}\n" for part in parts)
    return f"literal {len(data)}\n{''.join(rows)}\n"
