"""Tells whether what git would discard is one session's own work. Whatever is in doubt is someone else's."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel_tui.checkpoints.git_changes import GitChange
from sentinel_tui.checkpoints.git_checkout import Checkout
from sentinel_tui.checkpoints.git_content import ABSENT, files_in, ids_on_disk, staged_files, versions_in, versions_of
from sentinel_tui.checkpoints.git_discard import ALL_STASHES, Discard
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError
from sentinel_tui.checkpoints.worktree_ownership import holds_only_own_work
from sentinel_tui.repo.build_output import folder_kind
from sentinel_tui.repo.git import run_git, top_of

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.history import History

MAX_CHECKPOINTS = 2000
_UNKNOWN = "?"


class GitOwnership:
    """`past` are the checkpoints that count, oldest first."""

    def __init__(self, checkout: Checkout, session: str, past: Sequence[Checkpoint]) -> None:
        self._checkout = checkout
        self._top = checkout.top
        self._repository = checkout.repository
        self._session = session
        self._past = past

    def owns_all(self, discard: Discard) -> bool:
        try:
            commits = self._commits_that_go(discard)
            return not (
                self.others_files_in(discard)
                or self.others_commits(commits)
                or self.others_stashes(self._stashes_that_go(discard))
                or any(self.is_others_ref(name) for name in discard.forced if self._resolve(name))
            )
        except (HistoryError, OSError):
            return False

    def others_files_in(self, discard: Discard) -> list[str]:
        return self.others_files([*self._edited(discard), *self._untracked(discard)])

    def owns_all_in_worktree(self, discard: Discard, root: Path) -> bool:
        """Someone else's edits there are in no checkpoint, so any of them makes it False."""
        if discard.ignored != "stay" or discard.stashes or discard.forced or discard.move:
            return False
        own_steps = list(filter(self._is_own_step, self._past))
        try:
            return holds_only_own_work(self._checkout.history, root, self._top, own_steps)
        except (HistoryError, OSError):
            return False

    def others_files(self, files: Collection[tuple[str, str]], kept: Collection[str] = ("HEAD",)) -> list[str]:
        """Of these paths, each with the id of a content, those that hold work by someone else.

        What the commits that `kept` reach hold is not lost, so the session's edits on top of that are its own.
        """
        if not files:
            return []
        paths = {path for path, _ in files}
        committed = versions_of(self._repository, paths, kept)
        states = self._states(paths)
        others = []
        for path, id in files:
            if id != ABSENT and (path, id) not in committed and not _is_own(path, id, states[path], committed):
                others.append(path)
        return list(dict.fromkeys(others))

    def own_files(self, paths: Collection[str]) -> set[str]:
        """Those that the session left as they are now, and made from nothing or from what is committed."""
        states = {path: ids for path, ids in self._states(set(paths)).items() if ids}
        edited = [path for path, ids in states.items() if ids[-1] != ABSENT]
        committed: set[tuple[str, str]] = set()
        if edited and self._repository.exists:
            committed = versions_of(self._repository, edited, ["HEAD"])
        return {path for path, ids in states.items() if _is_own(path, _UNKNOWN, ids, committed)}

    def others_commits(self, commits: Sequence[str]) -> list[str]:
        """A commit of the session's counts too, if it holds edits that someone else had left in the tree."""
        others = [id for id in commits if id not in self._own_commits]
        return others or self._holding_others_files(commits)

    def others_stashes(self, stashes: Sequence[str]) -> list[str]:
        others = []
        for id in stashes:
            parts = self._repository.commits([id], without=[f"{id}^"])
            if id not in self._own_stashes or self._holding_others_files(parts):
                others.append(id)
        return others

    def is_others_ref(self, name: str) -> bool:
        return not any(change.before.refs.get(name) == "" for change in self._changes)

    def _holding_others_files(self, commits: Sequence[str]) -> list[str]:
        if not commits:
            return []
        listing = self._repository.run("rev-list", "--no-walk", "--parents", *commits)
        bases = set(listing.split()).difference(commits)
        versions = versions_in(self._repository, commits)
        changed = {path for checkpoint in self._past for path in self._checkout.changes(checkpoint)}
        files = set()
        for each in versions:
            # What one step wrote, committed and switched away from is in no checkpoint, and nobody else's.
            if each.path in changed or each.new in ids_on_disk(self._top / each.path):
                files.add((each.path, each.new))
        paths = self.others_files(files, bases)
        return list(dict.fromkeys(each.commit for each in versions if each.path in paths))

    @cached_property
    def _changes(self) -> list[GitChange]:
        own = [each for each in self._past if self._is_own_step(each)]
        return [change for each in own for change in self._checkout.git_changes(each)]

    @cached_property
    def _own_commits(self) -> set[str]:
        """Amending or rebasing someone else's commits does not make them the session's."""
        own: set[str] = set()
        for change in self._changes:
            if change.after.made:
                old, new = (list(filter(None, side.refs.values())) for side in (change.before, change.after))
                if own.issuperset(self._repository.commits(old, without=new)):
                    own.update(change.after.made)
        return own

    @cached_property
    def _own_stashes(self) -> set[str]:
        return {
            entry.id for change in self._changes for entry in change.after.stash if entry not in change.before.stash
        }

    def _is_own_step(self, checkpoint: Checkpoint) -> bool:
        note = checkpoint.note
        is_certain = not (note.is_wide or note.in_doubt or note.contested)
        return note.kind == "step" and note.session == self._session and is_certain

    def _states(self, paths: set[str]) -> dict[str, list[str]]:
        """Each path's ids, newest first, back to how someone else last left it. Empty if that was the last change."""
        states: dict[str, list[str]] = {path: [] for path in paths}
        pending = set(paths)
        for checkpoint in reversed(self._past):
            pending.difference_update(self._reset_paths.get(checkpoint.id, ()))
            if not pending:
                break
            saved = self._checkout.saved_ids(checkpoint)
            is_added = {path: each.status == "added" for path, each in self._checkout.changes(checkpoint).items()}
            is_added |= {path: old == ABSENT for path, (old, _) in saved.items()}
            changes = pending.intersection(is_added)
            if not changes:
                continue
            own = self._own_among(changes, checkpoint, saved)
            pending.difference_update(changes - own)
            if not own:
                continue
            ids = self._checkout.file_ids(checkpoint, checkpoint)
            deleted = {old for old, new in ids.values() if new == ABSENT}
            deleted_saved = {old for old, new in saved.values() if new == ABSENT}
            for path in own:
                old, new = ids.get(path, (_UNKNOWN, _UNKNOWN))
                if is_added[path]:
                    old = ABSENT
                    # Moving a file does not make it the session's.
                    if new in deleted or (path in saved and saved[path][1] in deleted_saved):
                        old = _UNKNOWN
                        pending.discard(path)
                states[path] += [new, old]
        return states

    def _own_among(self, paths: set[str], checkpoint: Checkpoint, saved: Collection[str]) -> set[str]:
        """Of an untraced command's changes, only those to ignored files count: a person seldom saves one meanwhile."""
        if self._is_own_step(checkpoint):
            return set() if self._applies_others_stash(checkpoint) else paths
        note = checkpoint.note
        if note.kind != "step" or note.session != self._session or note.in_doubt or note.contested:
            return set()
        changes = self._checkout.changes(checkpoint)
        return {path for path in paths if (changes[path].private if path in changes else path in saved)}

    @cached_property
    def _reset_paths(self) -> dict[str, set[str]]:
        """For each step, the paths of others' commits that it reset away. Their work is then only in those files."""
        paths: dict[str, set[str]] = {}
        for checkpoint in filter(self._is_own_step, self._past):
            for change in self._checkout.git_changes(checkpoint):
                old, new = (list(filter(None, side.refs.values())) for side in (change.before, change.after))
                if not (old and new):
                    continue
                others = [id for id in self._repository.commits(old, without=new) if id not in self._own_commits]
                if others:
                    versions = versions_in(self._repository, others)
                    paths.setdefault(checkpoint.id, set()).update(each.path for each in versions)
        return paths

    def _applies_others_stash(self, checkpoint: Checkpoint) -> bool:
        return any(
            entry.id not in self._own_stashes and entry not in change.after.stash
            for change in self._checkout.git_changes(checkpoint)
            for entry in change.before.stash
        )

    def _edited(self, discard: Discard) -> Iterator[tuple[str, str]]:
        if not discard.edits:
            return
        paths = self._list(discard, "diff-index", "--name-only", "-z", "HEAD", "--", *discard.edits)
        committed, staged = files_in(self._repository, "HEAD"), staged_files(self._repository)
        for path in paths:
            if staged.get(path) != committed.get(path):
                yield path, staged.get(path, ABSENT)
            if committed.get(path) not in ids_on_disk(self._top / path):
                yield path, self._id_now(path)

    def _untracked(self, discard: Discard) -> Iterator[tuple[str, str]]:
        if not discard.untracked:
            return
        words = ["ls-files", "-z", "--full-name", "--others", "--exclude-standard"]
        paths = []
        if discard.ignored != "only":
            paths += self._list(discard, *words, "--", *discard.untracked)
        if discard.ignored != "stay":
            for path in self._list(discard, *words, "--ignored", "--directory", "--", *discard.untracked):
                if not path.endswith("/"):
                    paths.append(path)
                elif folder_kind(str(self._top / path), str(self._top)) in ("data", "dependencies"):
                    paths += self._list(discard, *words, "--ignored", "--", f":(top,literal){path}")
        yield from ((path, self._id_now(path)) for path in paths)

    def _id_now(self, path: str) -> str:
        """Only a file's absence matters here: for any other, the last checkpoint tells who left it so."""
        if os.path.lexists(self._top / path):
            return _UNKNOWN
        return ABSENT

    def _commits_that_go(self, discard: Discard) -> list[str]:
        commits = []
        if discard.move:
            name, revision = discard.move
            old, new = self._resolve(name), self._resolve(revision)
            if not new:
                raise HistoryError(f"git does not know {revision}.")
            if old:
                commits += self._repository.commits([old], without=[new])
        tips = list(filter(None, map(self._resolve, discard.forced)))
        if tips:
            others = [f"--exclude={name}" for name in discard.forced]
            commits += self._repository.run("rev-list", *tips, "--not", *others, "--all").split()
        return commits

    def _stashes_that_go(self, discard: Discard) -> list[str]:
        if ALL_STASHES in discard.stashes:
            return [entry.id for entry in self._repository.stash()]
        return list(filter(None, map(self._resolve, discard.stashes)))

    def _resolve(self, revision: str) -> str:
        found = self._repository.try_run("rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}")
        return (found or "").strip()

    def _list(self, discard: Discard, *words: str) -> list[str]:
        ran = run_git(self._repository.own, "-C", discard.folder, *words, work_tree=self._top, user_config=True)
        if ran.returncode:
            raise HistoryError(f"git {words[0]} failed in {discard.folder}.")
        return os.fsdecode(ran.stdout).split("\0")[:-1]


def _is_own(path: str, id: str, states: list[str], committed: set[tuple[str, str]]) -> bool:
    """Whether the session made this content from nothing, or from what is committed."""
    if not states:
        return False
    as_others_left_it = states[-1]
    if id in states and id != _UNKNOWN:
        states = states[states.index(id) :]
    for state in states:
        if state == as_others_left_it and state != _UNKNOWN:
            break
        if (path, state) in committed:
            return True
    return as_others_left_it == ABSENT or (path, as_others_left_it) in committed


def own_discards(history: "History", root: Path, session: str, discards: Sequence[Discard]) -> frozenset[Discard]:
    """Those that would throw away only that session's work."""
    past = history.log(MAX_CHECKPOINTS)
    own = set()
    for discard in discards:
        top = top_of(Path(discard.folder))
        if top is None:
            continue
        ownership = GitOwnership(Checkout(history, root, top), session, past)
        if str(top) in history.worktrees():
            is_own = ownership.owns_all_in_worktree(discard, root)
        else:
            is_own = top.is_relative_to(root) and ownership.owns_all(discard)
        if is_own:
            own.add(discard)
    return frozenset(own)


def files_at_risk(history: "History", root: Path, session: str, discards: Sequence[Discard]) -> list[str]:
    """The files whose uncommitted work by someone else would go, relative to the root, as far as git can list them."""
    past = history.log(MAX_CHECKPOINTS)
    paths = []
    for discard in discards:
        top = top_of(Path(discard.folder))
        if top is None:
            continue
        with suppress(HistoryError, OSError):
            ownership = GitOwnership(Checkout(history, root, top), session, past)
            paths += [os.path.relpath(top / path, root) for path in ownership.others_files_in(discard)]
    return list(dict.fromkeys(paths))
