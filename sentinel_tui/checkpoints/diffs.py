"""Edits as a person reads them: changed files with line counts, and a unified diff."""

import difflib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from sentinel_tui.checkpoints import chunked_diffs
from sentinel_tui.checkpoints.line_diff import split_lines, without_common_ends
from sentinel_tui.checkpoints.records import Change, HistoryError
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.trees import IGNORED_FOLDER, Edit, Entry, Trees, is_kind, join
from sentinel_tui.repo.classify import CACHES, holds_secret, is_secret_name
from sentinel_tui.repo.git import run_git
from sentinel_tui.repo.links import has_secret_link

MAX_LINES_IN_PROCESS = 600
"""difflib is quadratic at worst, so longer comparisons go to git."""


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]


def readable(path: str) -> str:
    if path.isprintable():
        return path
    return ascii(path)


def shown(edits: Iterable[Edit]) -> list[Edit]:
    """Leaves out folders, and the comings and goings of what is ignored and not stored."""
    return [edit for edit in edits if _is_shown(edit)]


def changes(store: HistoryStore, edits: Iterable[Edit]) -> tuple[Change, ...]:
    return tuple(
        Change(
            edit.path,
            _status(edit),
            *_count(store, edit),
            private=edit.private,
            covered=edit.covered,
        )
        for edit in shown(edits)
    )


def step_changes(store: HistoryStore, old: bytes, new: bytes) -> tuple[Change, ...]:
    """A step also answers for what it brought out of the ignored paths, and for a folder that it hid among them."""
    found = {change.path: change for change in changes(store, store.trees.compare(old, new))}
    edits_rules = any(path.rpartition("/")[2] == ".gitignore" for path in found)
    for edit in store.trees.differences(old, new):
        if edit.exposes:
            for path in _files(store.trees, edit.path, edit.new):
                found[path] = replace(found.get(path) or Change(path, "added", covered=False), exposed=True)
        elif edits_rules and edit.old is None and edit.new == IGNORED_FOLDER and not _is_cache(edit.path):
            found[edit.path] = Change(edit.path, "added", private=True, covered=False)
    return tuple(found.values())


def render(root: Path, store: HistoryStore, edits: Iterable[Edit]) -> str:
    return "".join(_header(edit) + _body(root, store, edit) for edit in shown(edits))


def holds_secrets(root: Path, store: HistoryStore, edit: Edit) -> bool:
    """Goes by the stored versions: git may track the file, or it may have been stored before its name was known."""
    if has_secret_link(f"{root}/{edit.path}", str(root)):
        return True
    by_name = is_secret_name(f"/./{edit.path}")
    if by_name is None:
        return any(holds_secret(edit.path, store.objects.read(side.sha)) for side in edit.sides)
    return by_name


def _files(trees: Trees, path: str, entry: Entry | None) -> Iterator[str]:
    if entry and entry.kind in ("file", "link"):
        yield path
    for name, child in trees.children(entry).items():
        yield from _files(trees, join(path, name), child)


def _is_cache(path: str) -> bool:
    return path.rpartition("/")[2] in CACHES


def _is_shown(edit: Edit) -> bool:
    if edit.covered:
        return not edit.of_folder
    old, new = edit.old, edit.new
    if old and new and "ignored" in (old.why, new.why):
        # The same file or folder passing into or out of cover is no change; one taking the other's place is.
        return _is_folder(old) != _is_folder(new)
    if old and new and (old.kind == "uncovered") != (new.kind == "uncovered"):
        return True
    is_lost = new is None and not _is_cache(edit.path)
    return is_lost or not edit.private


def _is_folder(entry: Entry) -> bool:
    return entry.kind == "folder" or entry == IGNORED_FOLDER


def _contents(store: HistoryStore, edit: Edit) -> tuple[bytes, bytes]:
    return _content(store, edit.old), _content(store, edit.new)


def _is_chunked(edit: Edit) -> bool:
    return any(side.is_chunked for side in edit.sides)


def _starts_as_binary(store: HistoryStore, edit: Edit) -> bool:
    return any(is_binary(chunked_diffs.first_chunk(store, side)) for side in edit.sides)


def _count(store: HistoryStore, edit: Edit) -> tuple[int, int]:
    if edit.private or not edit.covered:
        return 0, 0
    if not _is_chunked(edit):
        before, after = _contents(store, edit)
        if is_binary(before) or is_binary(after):
            return 0, 0
    elif _starts_as_binary(store, edit):
        return 0, 0
    elif ends := chunked_diffs.changed_ends(store, edit):
        before, after = ends
    else:
        return chunked_diffs.count_lines(store, edit)
    old, new = split_lines(before), split_lines(after)
    olds, news = without_common_ends(old, new, range(len(old)), range(len(new)))
    marks = [line[:1] for line in _hunks(store, edit, old[olds.start : olds.stop], new[news.start : news.stop])]
    return marks.count(b"+"), marks.count(b"-")


def _hunks(store: HistoryStore, edit: Edit, old: list[bytes], new: list[bytes]) -> list[bytes]:
    if not (edit.old and edit.new and old and new) or max(len(old), len(new)) <= MAX_LINES_IN_PROCESS:
        return list(difflib.diff_bytes(difflib.unified_diff, old, new))[2:]
    if _is_chunked(edit):
        return _without_header(chunked_diffs.compare(store, edit))
    result = run_git(store.folder, "diff", "--no-ext-diff", "--text", edit.old.sha.hex(), edit.new.sha.hex())
    if result.returncode:
        raise HistoryError(f"git could not compare {edit.path!r}: {result.stderr.decode(errors='replace').strip()}")
    return _without_header(result.stdout)


def _without_header(diff: bytes) -> list[bytes]:
    _, mark, rest = diff.partition(b"\n@@")
    return split_lines(mark[1:] + rest)


def _quoted(path: str) -> str:
    if path.isprintable():
        return path
    return json.dumps(path)


def git_mode(entry: Entry) -> str:
    if entry.kind == "link":
        return "120000"
    return f"{0o100000 | entry.mode:o}"


def title(path: str) -> str:
    """The line that begins one file's part of a diff."""
    return f"diff --git {_quoted('a/' + path)} {_quoted('b/' + path)}\n"


def _header(edit: Edit) -> str:
    path, old, new = edit
    header = title(path)
    if not edit.covered:
        return header
    if old and new:
        if git_mode(old) == git_mode(new):
            return header
        return header + f"old mode {git_mode(old)}\nnew mode {git_mode(new)}\n"
    return header + f"{'deleted' if old else 'new'} file mode {git_mode(edit.sides[0])}\n"


def _body(root: Path, store: HistoryStore, edit: Edit) -> str:
    if not edit.covered:
        return f"Not stored: {', '.join(sorted({side.why for side in edit.sides if is_kind(side, 'uncovered')}))}\n"
    if edit.private or holds_secrets(root, store, edit):
        return "Ignored or secret file: contents not shown\n"
    if edit.old and edit.new and edit.old.sha == edit.new.sha:
        return ""
    if _starts_as_binary(store, edit):
        sizes = [chunked_diffs.size(store, side) for side in (edit.old, edit.new)]
        return f"Binary file: {sizes[0]:,} bytes, then {sizes[1]:,}\n"
    if _is_chunked(edit):
        lines = _without_header(chunked_diffs.compare(store, edit))
    else:
        before, after = _contents(store, edit)
        lines = _hunks(store, edit, split_lines(before), split_lines(after))
    if not lines:
        return ""
    old = new = "/dev/null"
    if edit.old:
        old = _quoted("a/" + edit.path)
    if edit.new:
        new = _quoted("b/" + edit.path)
    text = b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)
    return f"--- {old}\n+++ {new}\n{text.decode(errors='replace')}"


def texts(root: Path, store: HistoryStore, edits: Iterable[Edit]) -> list[tuple[str, str | None, str | None]]:
    """Each edited file's path, old text and new text. Files that hold secrets are left out."""

    def text(entry: Entry | None) -> str | None:
        if not entry:
            return None
        return store.objects.read(entry.sha).decode(errors="replace")

    files = (edit for edit in edits if edit.covered and not edit.of_folder)
    return [(edit.path, text(edit.old), text(edit.new)) for edit in files if not holds_secrets(root, store, edit)]


def _content(store: HistoryStore, entry: Entry | None) -> bytes:
    if not entry:
        return b""
    return store.objects.read(entry.sha)


def _status(edit: Edit) -> Literal["added", "changed", "deleted"]:
    if edit.old is None:
        return "added"
    if edit.new is None:
        return "deleted"
    return "changed"
