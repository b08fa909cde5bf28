"""Saved files as a person reads them. Contents are shown only for the source files of a worktree."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from sentinel_tui.checkpoints import databases, diffs
from sentinel_tui.checkpoints.attachments import attach
from sentinel_tui.checkpoints.records import Attachment, Change
from sentinel_tui.checkpoints.saved_items import Item, State, all_parents, encode
from sentinel_tui.checkpoints.saved_roles import is_cache_name
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.trees import Edit, Entry
from sentinel_tui.checkpoints.whole_repositories import git_folder_of
from sentinel_tui.repo.links import has_secret_link
from sentinel_tui.repo.paths import upwards
from sentinel_tui.repo.worktrees import is_in_admin_folder, is_worktree

MAX_CHANGES = 200
"""Past this many, files are listed by their folders."""
MAX_DIFFS = 50
"""Past this many source files, as when a worktree is checked out, each gets one line."""
_Status = Literal["added", "changed", "deleted"]


def attach_items(store: HistoryStore, items: Sequence[Item]) -> Attachment:
    takes_back: tuple[str, ...] = ()
    if any(item.role == "database" and item.before != item.after and is_stored(item) for item in items):
        takes_back = databases.LASTING_EFFECTS
    needs = [state.value for item in items for state in item.states if state.kind == "file"]
    return attach(store, "files", encode(items), needs=needs, changes=changes(items), takes_back=takes_back)


def is_stored(item: Item) -> bool:
    return item.before.kind != "unsaved"


def is_cache(item: Item) -> bool:
    """Nearly every test run writes one, so these are not worth a line."""
    return item.role == "built" and is_cache_name(item.top.rpartition("/")[2])


def changes(items: Sequence[Item]) -> list[Change]:
    statuses = {item.path: _status(item) for item in items}
    found = []
    for path, group in _groups(items).items():
        is_generated = all(item.top or item.role == "dependencies" for item in group)
        found.append(
            Change(
                path,
                statuses.get(path, "changed"),
                private=not all(item.is_source for item in group),
                covered=all(is_stored(item) or item.role in ("built", "dependencies") for item in group),
                generated=is_generated,
            )
        )
    return found


def render(root: Path, store: HistoryStore, items: Sequence[Item]) -> str:
    shows_diffs = sum(item.is_source for item in items) <= MAX_DIFFS
    parts = []
    for path, group in _groups(items).items():
        if shows_diffs and _has_diff(root, group[0]):
            parts.append(diffs.render(root, store, [Edit(path, _entry(group[0].before), _entry(group[0].after))]))
        else:
            parts.append(f"{diffs.title(path)}{_describe(store, path, group)}\n")
    return "".join(parts)


def _has_diff(root: Path, item: Item) -> bool:
    if not item.is_source or not {item.before.kind, item.after.kind} <= {"file", "absent"}:
        return False
    path = os.path.normpath(root / item.path)
    top = next(filter(is_worktree, upwards(path)), None)
    return top is not None and not has_secret_link(path, top)


def _entry(state: State) -> Entry | None:
    if state.kind == "absent":
        return None
    return Entry("file", state.id, state.mode, is_chunked=True)


def _groups(items: Sequence[Item]) -> dict[str, list[Item]]:
    """The items by the path that each is shown as."""
    changed = [item for item in items if item.before != item.after or item.role == "dependencies"]
    changed = [item for item in changed if not is_in_admin_folder(item.path)]
    above = all_parents(item.path for item in changed)
    groups: dict[str, list[Item]] = {}
    # The after-check needs each of these by name.
    sources = {item.path: [item] for item in changed if item.is_source}
    for item in changed:
        if not item.is_source and not is_cache(item) and not (item.is_folder and item.path in above and not item.top):
            groups.setdefault(item.top or git_folder_of(item.path) or item.path, []).append(item)
    depth = max((path.count("/") for path in groups), default=0)
    while len(groups) > MAX_CHANGES and depth:
        folded: dict[str, list[Item]] = {}
        for path, group in groups.items():
            folded.setdefault("/".join(path.split("/")[: depth + path.count("../")]), []).extend(group)
        groups, depth = folded, depth - 1
    return dict(sorted((groups | sources).items()))


def _status(item: Item) -> _Status:
    if item.before.kind == "absent" and item.after.kind != "absent":
        return "added"
    if item.after.kind == "absent":
        return "deleted"
    return "changed"


def _describe(store: HistoryStore, path: str, group: Sequence[Item]) -> str:
    first = group[0]
    if first.role == "dependencies":
        return "Dependency folder: contents not shown"
    if first.path != path or len(group) > 1 or first.role == "built":
        statuses = [_status(item) for item in group if not item.is_folder]
        counts = [f"{statuses.count(status):,} {status}" for status in sorted(set(statuses))]
        subject = "Saved files"
        if all(item.role == "built" for item in group):
            subject = "Build output"
        return f"{subject}: {', '.join(counts) or 'only folders'}"
    subject = "Saved file"
    if first.role == "database":
        subject = "SQLite database"
    elif first.is_folder:
        subject = "Folder"
    return f"{subject}: {_words(store, first.before)}, then {_words(store, first.after)}"


def _words(store: HistoryStore, state: State) -> str:
    if state.kind == "file":
        return f"{store.chunks.size(state.id):,} bytes"
    if state.kind == "folder":
        return f"a folder with mode {state.mode:o}"
    return {"absent": "nothing", "link": "a link", "unsaved": "not stored"}[state.kind]
