"""Finds the two versions of each file that an undo conflicts with, and plans the undo as the person settled them."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.checkpoints import diffs
from sentinel_tui.checkpoints.attachment_lists import with_attached
from sentinel_tui.checkpoints.conflict_file import ConflictFile
from sentinel_tui.checkpoints.earlier_undos import EarlierUndos
from sentinel_tui.checkpoints.files import store_file
from sentinel_tui.checkpoints.merge import KEPT, Merge
from sentinel_tui.checkpoints.records import HistoryError, Plan
from sentinel_tui.checkpoints.saved_items import held_paths, net_items
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.tree_update import TreeUpdate
from sentinel_tui.checkpoints.trees import Edit, Entry, same

MAX_BYTES_BY_HUNK = 1 << 20


def conflict_files(root: Path, store: HistoryStore, plan: Plan) -> list[ConflictFile]:
    """Those of the plan's conflicts in which either version can be chosen. Git's and saved files' are not."""
    commits, [now] = store.find(plan.note.undoes), store.find([plan.base])
    earlier_undos, attached = EarlierUndos(store, commits), held_paths(net_items(store, commits))
    paths = [conflict.path for conflict in plan.conflicts]
    keeping = Merge(store, paths, attached=attached, favour="ours")
    taking = Merge(store, paths, attached=attached, favour="theirs", overwrite=True)
    kept = taken = now.tree
    for commit in commits:
        wanted = earlier_undos.tree_before(commit)
        kept, taken = keeping.trees(commit.tree, kept, wanted), taking.trees(commit.tree, taken, wanted)
    unmerged = {*keeping.conflicts, *(path for each in commits for path in each.checkpoint.note.contested)}
    files = []
    for conflict in plan.conflicts:
        present, if_kept, if_taken = (store.trees.entry(tree, conflict.path) for tree in (now.tree, kept, taken))
        file = ConflictFile(conflict.path, conflict.why, present, if_kept, if_taken)
        if file.path in unmerged:
            file.kept = file.now
        edit = Edit(file.path, file.kept, file.taken)
        if edit.covered and not (edit.of_folder or file.path in taking.conflicts or file.path in attached):
            _read(root, store, file)
            files.append(file)
    return [file for file in files if file.now or file.taken]


def settled_plan(root: Path, store: HistoryStore, plan: Plan, files: Sequence[ConflictFile]) -> Plan:
    """`plan` keeps every file in conflict as it is. The result has these files as they were settled."""
    [now] = store.find([plan.base])
    for file in files:
        file.check_settled()
        if not same(store.trees.entry(now.tree, file.path), file.now):
            raise HistoryError(f"{file.path!r} has changed since you settled it, so nothing was undone.")
    entries = {file.path: _settled_entry(store, file) for file in files}
    planned = bytes.fromhex(plan.target)
    target = TreeUpdate(store.trees, entries, ()).apply(planned, planned)
    store.objects.flush()
    edits = store.trees.compare(now.tree, target)
    of_attachments = plan.diff.removeprefix(diffs.render(root, store, store.trees.compare(now.tree, planned)))
    outdated = {f"{diffs.readable(path)} {KEPT}" for path in entries}
    return replace(
        plan,
        target=target.hex(),
        changes=with_attached(diffs.changes(store, edits), plan.attachments),
        diff=diffs.render(root, store, edits) + of_attachments,
        lasting=tuple(text for text in plan.lasting if text not in outdated),
    )


def _read(root: Path, store: HistoryStore, file: ConflictFile) -> None:
    """Gives it hunks, if it is text that may be shown."""
    edit = Edit(file.path, file.kept, file.taken)
    if any(side.kind != "file" or store.objects.size(side.sha) > MAX_BYTES_BY_HUNK for side in edit.sides):
        return
    if edit.private or diffs.holds_secrets(root, store, edit):
        return
    kept, taken = (store.objects.read(side.sha) if side else b"" for side in (file.kept, file.taken))
    if not (diffs.is_binary(kept) or diffs.is_binary(taken)):
        file.compare(kept, taken)


def _settled_entry(store: HistoryStore, file: ConflictFile) -> Entry | None:
    if file.edited is None and file.is_whole:
        return file.taken if file.hunks[0].choice == "take" else file.kept
    contents, like = file.contents(), file.kept or file.taken
    assert like
    return store_file(store.objects, BytesIO(contents), len(contents), like)._replace(mode=like.mode)
