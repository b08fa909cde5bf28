"""Three-way merge of stored trees. It never removes or replaces what is not stored.

To undo a checkpoint, `base` is the tree after it, `wanted` the tree before it, and `now` the tree as it stands. The
merge descends only where `base` and `wanted` differ, and decides each path:

- If `now` is already as wanted, it stays. If `now` is still as in `base`, it becomes `wanted`.
- If all three differ, text files go through `git merge-file`. Anything else is a conflict, and stays as it is now.
- If one side is not stored (ignored, too large, unreadable), the path stays. That is mostly reported in `left`, which
  does not stop the undo.

A path's file and its children are merged apart, since it may be a file on one side and a folder on another. Last,
removing a step's file is a conflict if it may be the only copy of something that cannot come back. The result is a
new stored tree: the working tree is not touched here.
"""

import os
from collections.abc import Collection
from typing import Literal

from sentinel_tui.checkpoints.chunked_diffs import first_chunk, written_out
from sentinel_tui.checkpoints.diffs import is_binary, readable
from sentinel_tui.checkpoints.files import store_file
from sentinel_tui.checkpoints.records import Conflict, HistoryError
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.trees import Entry, Tree, is_attached, is_kind, join, same, within
from sentinel_tui.repo.classify import CACHES, is_secret_name
from sentinel_tui.repo.git import run_git

KEPT = "is kept as it is now"


class Merge:
    """Carries the difference from `base` to `wanted` over to `now`, collecting what stands in the way."""

    def __init__(
        self,
        store: HistoryStore,
        only: Collection[str] | None = None,
        kept: Collection[str] = (),
        *,
        overwrite: bool = False,
        attached: Collection[str] = (),
        favour: Literal["ours", "theirs"] | None = None,
    ) -> None:
        """It touches `only` those paths, and none of the `kept`. With `overwrite`, `wanted` wins a conflict.

        The `attached` paths stay as they are, since an attachment takes them back. Where lines of text conflict,
        `favour` chooses those of `now` (ours) or of `wanted` (theirs).
        """
        self._options = [f"--{favour}"] if favour else []
        self._attached = attached
        self._only = only
        self._kept = kept
        self._overwrite = overwrite
        self._store = store
        self._trees = store.trees
        self.conflicts: dict[str, Conflict] = {}
        self.left: dict[str, str] = {}
        """A sentence for each path that has to stay as it is, and need not stop the rest."""
        self._lost: list[str] = []
        self._outgrown: dict[bytes, str] = {}
        """The earlier contents of each file that stays for its size."""
        self._removed: dict[str, bytes] = {}

    def trees(self, base: bytes, now: bytes, wanted: bytes, *, is_restore: bool = False) -> bytes:
        read = self._trees.read
        sha = self._trees.write(self._children("", read(base), read(now), read(wanted)))
        self._store.objects.flush()
        # The step may have moved what cannot come back, and then its new files are the only copy in the tree.
        # A restore spans any number of steps, so there a new file need have nothing to do with a loss.
        if not self._overwrite:
            for path, contents in self._removed.items():
                if self._lost and not is_restore:
                    why = f"it may be all that is left of {readable(self._lost[0])}, which was never stored"
                    self.conflicts[path] = Conflict(path, why)
                elif source := self._outgrown.get(contents):
                    self.conflicts[path] = Conflict(
                        path, f"it holds the earlier {readable(source)}, which cannot go back"
                    )
        self._lost, self._outgrown, self._removed = [], {}, {}
        return sha

    def _children(self, folder: str, base: Tree, now: Tree, wanted: Tree) -> Tree:
        merged = dict(now)
        for name in sorted({name for name, _ in base.items() ^ wanted.items()}):
            entry = self._entry(join(folder, name), base.get(name), now.get(name), wanted.get(name))
            if entry:
                merged[name] = entry
            else:
                merged.pop(name, None)
        return merged

    def _entry(self, path: str, base: Entry | None, now: Entry | None, wanted: Entry | None) -> Entry | None:
        if same(base, wanted) or same(now, wanted):
            return now
        if is_attached(path, (base, now, wanted), self._attached):
            return now
        chosen = self._only is None or within(path, self._only)
        if not chosen and not any(within(other, [path]) for other in self._only or ()):
            return now
        if path in self._kept:
            self._leave(path, KEPT)
            return now
        if not chosen and is_kind(base, "uncovered") and now is None:
            base = None
        if any(is_kind(entry, "uncovered") for entry in (base, now, wanted)):
            return self._uncovered(path, base, now, wanted)
        leaves = [_unless_folder(entry) for entry in (base, now, wanted)]
        if chosen:
            leaf = self._leaf(path, *leaves)
        else:
            leaf = leaves[1]
        children = self._children(path, *map(self._trees.children, (base, now, wanted)))
        if leaf and children:
            if self._overwrite and chosen and base != now:
                return self._entry(path, now, now, wanted)
            return self._conflict(path, now, "it would have to be both a file and a folder")
        if leaf:
            return leaf
        was, current, goal = (_if_folder(entry) for entry in (base, now, wanted))
        folder = current
        if (was and was.mode) == (current and current.mode):
            folder = goal
        if children:
            folder = folder or current or goal
        if not folder:
            return None
        return folder._replace(sha=self._trees.write(children))

    def _uncovered(self, path: str, base: Entry | None, now: Entry | None, wanted: Entry | None) -> Entry | None:
        if is_kind(wanted, "uncovered"):
            only_coverage_changed = base is not None and wanted is not None and wanted.why == "ignored"
            if not only_coverage_changed:
                self._leave(path, "was never stored, so it cannot be brought back")
                if now is None and path.rpartition("/")[2] not in CACHES:
                    self._lost.append(path)
            return now
        if wanted is None:
            if now:
                self._leave(path, "is not stored in full, so it stays")
            return now
        if any(entry and entry.why == "ignored" for entry in (base, now)):
            self._leave(path, "is ignored now, so it stays as it is")
            return now
        if now is None and is_kind(base, "uncovered"):
            return wanted
        if now and now.why == "large" and now.private and not _is_secret(path):
            self._leave(path, "is ignored and now too large to store, so it stays as it is")
            self._outgrown[wanted.sha] = path
            return now
        if is_kind(now, "file") and wanted.kind == "file":
            return self._clash(path, now, wanted, "it was changed later")
        return self._conflict(path, now, "what it holds is not stored (too large, unreadable or no ordinary file)")

    def _leaf(self, path: str, base: Entry | None, now: Entry | None, wanted: Entry | None) -> Entry | None:
        if same(base, wanted) or same(now, wanted):
            return now
        if same(base, now):
            if now and wanted is None:
                self._removed[path] = now.sha
            if wanted and now and now.private:
                return wanted._replace(private=True)
            return wanted
        if not (base and now and wanted):
            if not now:
                why = "it was deleted later"
            elif base:
                why = "it was changed later"
            else:
                why = "it was made again later"
            return self._clash(path, now, wanted, why)
        if not base.kind == now.kind == wanted.kind == "file":
            return self._clash(path, now, wanted, "it was changed later")
        merged = self._contents(base, now, wanted)
        if merged is None:
            return self._clash(path, now, wanted, "the same part of it was changed later")
        if now.mode == base.mode:
            mode = wanted.mode
        else:
            mode = now.mode
        return merged._replace(mode=mode, private=now.private or wanted.private)

    def _contents(self, base: Entry, now: Entry, wanted: Entry) -> Entry | None:
        """An entry that has the merged contents, or None for a conflict."""
        if wanted.sha in (base.sha, now.sha):
            return now
        if base.sha == now.sha:
            return wanted
        versions = (now, base, wanted)
        if any(is_binary(first_chunk(self._store, version)) for version in versions):
            return None
        with written_out(self._store, versions) as paths:
            result = run_git(self._store.folder, "merge-file", *self._options, *paths)
            if not 0 <= result.returncode <= 127:  # up to there it counts conflicts
                raise HistoryError(f"git could not merge: {result.stderr.decode(errors='replace').strip()}")
            if result.returncode:
                return None
            with open(paths[0], "rb") as merged:
                return store_file(self._store.objects, merged, os.path.getsize(paths[0]), now)

    def _clash(self, path: str, now: Entry | None, wanted: Entry | None, why: str) -> Entry | None:
        """A conflict between two stored versions, of which either may be chosen."""
        if self._overwrite and not _is_by_product(path, now):
            return self._leaf(path, now, now, wanted)
        return self._conflict(path, now, why)

    def _conflict(self, path: str, now: Entry | None, why: str) -> Entry | None:
        if _is_by_product(path, now):
            self._leave(path, "is ignored and was changed later, so it stays")
        else:
            self.conflicts.setdefault(path, Conflict(path, why))
        return now

    def _leave(self, path: str, why: str) -> None:
        if path.rpartition("/")[2] not in CACHES:
            self.left.setdefault(path, f"{readable(path)} {why}")


def _if_folder(entry: Entry | None) -> Entry | None:
    if is_kind(entry, "folder"):
        return entry
    return None


def _unless_folder(entry: Entry | None) -> Entry | None:
    if is_kind(entry, "folder"):
        return None
    return entry


def _is_by_product(path: str, entry: Entry | None) -> bool:
    """Logs and coverage data change at every run of the tests, and would block nearly every undo."""
    is_private_file = entry is not None and entry.kind == "file" and entry.private
    return is_private_file and not _is_secret(path)


def _is_secret(path: str) -> bool:
    return is_secret_name(f"/./{path}") is not False
