"""Folders as git trees. What git cannot say about a folder's entries is in one JSON blob beside them."""

import json
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from sentinel_tui.checkpoints.objects import Objects
from sentinel_tui.repo.paths import within as is_within

EXTRAS = b".sentinel-extras"
"""The blob's name. A real name that starts the same way is stored with one more `_`."""
MAX_STALE_ENTRIES = 20_000
"""What the cache may hold beyond twice the present tree."""
_ROW = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
"""The mode, the name and the id."""
EntryKind = Literal["file", "link", "folder", "uncovered"]


class Entry(NamedTuple):
    kind: EntryKind
    sha: bytes = b""
    """For an uncovered file, a fingerprint of its size and time, or nothing."""
    mode: int = 0
    private: bool = False
    """A file whose contents are never shown, or a folder of which only the tracked files are covered."""
    why: str = ""
    """Why it is uncovered: `ignored`, `git`, `large`, `special` or `unreadable`."""
    is_chunked: bool = False
    """The file is in the chunk store. Git has no such object, so the file is named only among the extras."""


Tree = Mapping[str, Entry]
IGNORED_FOLDER = Entry("uncovered", private=True, why="ignored")
IGNORED_FILE = IGNORED_FOLDER._replace(sha=b"file")


class Edit(NamedTuple):
    """One path's difference. A folder is never paired with a file or link: that is a removal and an addition."""

    path: str
    old: Entry | None
    new: Entry | None

    @property
    def sides(self) -> list[Entry]:
        return [entry for entry in (self.old, self.new) if entry]

    @property
    def private(self) -> bool:
        return any(entry.private for entry in self.sides)

    @property
    def covered(self) -> bool:
        return all(entry.kind != "uncovered" for entry in self.sides)

    @property
    def of_folder(self) -> bool:
        return any(entry.kind == "folder" for entry in self.sides)

    @property
    def exposes(self) -> bool:
        """Whether what was ignored has come into cover or into view, as `git add -f` makes it."""
        _, old, new = self
        if old is None or new is None or not old.private or new.kind == "uncovered":
            return False
        if old.why == "ignored":
            if new.kind == "folder":
                return new.private
            return old == IGNORED_FILE
        return old.kind != "folder" and not new.private


_PLAIN: dict[bytes, tuple[EntryKind, int]] = {
    b"100644": ("file", 0o644),
    b"100755": ("file", 0o755),
    b"120000": ("link", 0),
    b"40000": ("folder", 0o755),
}


def join(folder: str, name: str) -> str:
    if folder:
        return f"{folder}/{name}"
    return name


def within(path: str, folders: Iterable[str]) -> bool:
    """Whether it is one of them, or beneath one. The root is the empty path."""
    return any(folder == "" or is_within(path, folder) for folder in folders)


def is_kind(entry: Entry | None, kind: str) -> bool:
    return entry is not None and entry.kind == kind


def is_attached(path: str, entries: Sequence[Entry | None], attached: Container[str]) -> bool:
    """Whether an attachment answers for these versions of a path. A stored folder above its files is the tree's."""
    if path not in attached:
        return False
    kinds = {entry.kind for entry in entries if entry}
    return "uncovered" in kinds or "folder" not in kinds


def same(one: Entry | None, other: Entry | None) -> bool:
    """Whether the two would look alike on disk."""
    return (one and one[:3]) == (other and other[:3])


class Trees:
    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self._cache: dict[bytes, Tree] = {}
        self._cached_entries = 0
        self._most_entries = MAX_STALE_ENTRIES

    def read(self, sha: bytes) -> Tree:
        tree = self._cache.get(sha)
        if tree is None:
            return self._remember(sha, self._parse(self.objects.read(sha)))
        return tree

    def children(self, entry: Entry | None) -> Tree:
        if entry and entry.kind == "folder":
            return self.read(entry.sha)
        return {}

    def write(self, tree: Tree) -> bytes:
        rows, extras = [], {}
        for name, entry in tree.items():
            raw = os.fsencode(name)
            git_mode = _git_mode(entry)
            extra = _extra(entry, git_mode)
            if extra:
                extras[raw.decode("latin-1")] = extra
            if git_mode:
                stored = raw
                if raw.startswith(EXTRAS):
                    stored = raw + b"_"
                rows.append((stored + b"/" if entry.kind == "folder" else stored, git_mode, stored, entry.sha))
        if extras:
            blob = self.objects.add(b"blob", json.dumps(extras, sort_keys=True).encode())
            rows.append((EXTRAS, b"100644", EXTRAS, blob))
        sha = self.objects.add(b"tree", b"".join([b"%s %s\0%s" % row[1:] for row in sorted(rows)]))
        self._remember(sha, tree)
        return sha

    def compare(self, old: bytes, new: bytes) -> list[Edit]:
        """In path order, a folder before what it holds."""
        return list(self._compare("", self.read(old), self.read(new)))

    def differences(self, old: bytes, new: bytes) -> Iterator[Edit]:
        """Unlike `compare`, these include changes to coverage alone, and none lies beneath another."""
        return self._differences("", self.read(old), self.read(new))

    def entry(self, tree: bytes, path: str) -> Entry | None:
        entry: Entry | None = Entry("folder", tree)
        for name in path.split("/"):
            entry = self.children(entry).get(name)
        return entry

    def uncovered(self, tree: bytes, path: str) -> Entry | None:
        """The entry at or above this path that keeps it from being stored, if there is one."""
        if path.startswith("../"):
            return IGNORED_FOLDER
        entry: Entry | None = Entry("folder", tree)
        for name in path.split("/"):
            entry = self.children(entry).get(name)
            if entry is None or entry.kind == "uncovered":
                return entry
        return None

    def new_objects(self, old: bytes | None, new: bytes) -> Iterator[bytes]:
        """The objects that `new` needs and `old` does not have in the same place."""
        yield new
        if old:
            before = set(_rows(self.objects.read(old)))
        else:
            before = set()
        folders = {name: sha for git_mode, name, sha in before if git_mode == b"40000"}
        for git_mode, name, sha in set(_rows(self.objects.read(new))) - before:
            if git_mode == b"40000":
                yield from self.new_objects(folders.get(name), sha)
            else:
                yield sha
            if name == EXTRAS:
                known = {each for _, row_name, blob in before if row_name == EXTRAS for each in self._chunked_in(blob)}
                yield from self._chunked_in(sha) - known

    def chunked_files(self, trees: Iterable[bytes]) -> set[bytes]:
        """The ids of all that these trees keep in the chunk store."""
        found: set[bytes] = set()
        seen = set(trees)
        waiting = list(seen)
        while waiting:
            for git_mode, name, sha in _rows(self.objects.read(waiting.pop())):
                if name == EXTRAS:
                    found |= self._chunked_in(sha)
                elif git_mode == b"40000" and sha not in seen:
                    seen.add(sha)
                    waiting.append(sha)
        return found

    def trim(self, present: bytes) -> None:
        """Forgets the folders that are no part of the `present` tree, once they take much memory."""
        if self._cached_entries > self._most_entries:
            cache, self._cache, self._cached_entries, waiting = self._cache, {}, 0, [present]
            while waiting:
                tree = cache.pop(sha := waiting.pop(), None)
                if tree:
                    waiting += [entry.sha for entry in self._remember(sha, tree).values() if entry.kind == "folder"]
            self._most_entries = 2 * self._cached_entries + MAX_STALE_ENTRIES

    def _differences(self, folder: str, olds: Tree, news: Tree) -> Iterator[Edit]:
        for edit in _unequal(folder, olds, news):
            if _are_folders(edit) and (before := self.children(edit.old)) != (after := self.children(edit.new)):
                yield from self._differences(edit.path, before, after)
            else:
                yield edit

    def _compare(self, folder: str, olds: Tree, news: Tree) -> Iterator[Edit]:
        for path, old, new in _unequal(folder, olds, news):
            if same(old, new):
                continue
            if is_kind(old, "uncovered") or is_kind(new, "uncovered"):
                yield Edit(path, old, new)
                if old and old.why in ("large", "special"):  # it was no folder, so all that it holds now is new
                    yield from self._compare(path, {}, self.children(new))
                continue
            if old and new and (old.kind == "folder") != (new.kind == "folder"):
                yield Edit(path, old, None)
                yield Edit(path, None, new)
            elif not (old and new and old.kind == "folder" and old.mode == new.mode):
                yield Edit(path, old, new)
            yield from self._compare(path, self.children(old), self.children(new))

    def _chunked_in(self, extras: bytes) -> set[bytes]:
        entries = json.loads(self.objects.read(extras)).values()
        return {bytes.fromhex(extra["chunked"]) for extra in entries if "chunked" in extra}

    def _remember(self, sha: bytes, tree: Tree) -> Tree:
        self._cache[sha] = tree
        self._cached_entries += len(tree)
        return tree

    def _parse(self, data: bytes) -> Tree:
        tree: dict[str, Entry] = {}
        extras: dict[str, dict[str, Any]] = {}
        for git_mode, raw, sha in _rows(data):
            if raw == EXTRAS:
                extras = json.loads(self.objects.read(sha))
            else:
                name, entry = _named_entry(git_mode, raw, sha)
                tree[name] = entry
        for key, extra in extras.items():
            name = os.fsdecode(key.encode("latin-1"))
            entry = tree.get(name) or _entry_without_row(extra)
            tree[name] = entry._replace(mode=extra.get("mode", entry.mode), private=extra.get("private", False))
        return tree


def _unequal(folder: str, olds: Tree, news: Tree) -> Iterator[Edit]:
    if olds is not news:
        for name in sorted({name for name, _ in olds.items() ^ news.items()}):
            yield Edit(join(folder, name), olds.get(name), news.get(name))


def _are_folders(edit: Edit) -> bool:
    return all(entry.kind == "folder" for entry in edit.sides)


def _rows(data: bytes) -> list[tuple[bytes, bytes, bytes]]:
    return _ROW.findall(data)


@lru_cache(4096)
def _named_entry(git_mode: bytes, raw: bytes, sha: bytes) -> tuple[str, Entry]:
    """Cached, since a folder's versions share most of their rows."""
    kind, mode = _PLAIN[git_mode]
    return os.fsdecode(raw[:-1] if raw.startswith(EXTRAS) else raw), Entry(kind, sha, mode)


def _entry_without_row(extra: Mapping[str, Any]) -> Entry:
    if "chunked" in extra:
        return Entry("file", bytes.fromhex(extra["chunked"]), is_chunked=True)
    return Entry("uncovered", bytes.fromhex(extra.get("stamp", "")), why=extra["uncovered"])


def _git_mode(entry: Entry) -> bytes:
    if entry.is_chunked:
        return b""
    if entry.kind == "file":
        if entry.mode & 0o100:
            return b"100755"
        return b"100644"
    return {"link": b"120000", "folder": b"40000", "uncovered": b""}[entry.kind]


def _extra(entry: Entry, git_mode: bytes) -> dict[str, object]:
    extra: dict[str, object] = {}
    if entry.private:
        extra["private"] = True
    if entry.is_chunked:
        # In format 1, each entry that has no row says why it has none.
        extra.update(uncovered="large", chunked=entry.sha.hex(), mode=entry.mode)
    elif not git_mode:
        extra["uncovered"] = entry.why
        if entry.sha:
            extra["stamp"] = entry.sha.hex()
    elif entry.mode != _PLAIN[git_mode][1]:
        extra["mode"] = entry.mode
    return extra
