"""What a step did through git that its changes to the tree do not show: what it committed, and what it discarded."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel_tui.checkpoints.databases import SIDE_FILES
from sentinel_tui.checkpoints.git_changes import GitChange, GitSide, ref_in_words
from sentinel_tui.checkpoints.git_checkout import Checkout, top_of_git_folder
from sentinel_tui.checkpoints.git_content import (
    ABSENT,
    Version,
    files_in,
    ids_on_disk,
    staged_files,
    text_of,
    versions_in,
    versions_of,
)
from sentinel_tui.checkpoints.git_ownership import MAX_CHECKPOINTS, GitOwnership
from sentinel_tui.checkpoints.git_repository import OBJECT_ID, REMOTES, SYMBOLIC, as_input
from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.repo.build_output import folder_kind, is_by_product, is_object_file, marked_folders, not_built
from sentinel_tui.repo.git import top_of
from sentinel_tui.repo.paths import parents, within_any

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.history import History

_NOTE_NAME = re.compile(r"([0-9a-f]{2}/)*[0-9a-f]{30,64}")
_INDEX = ""
"""Stands for the commit of a version that is only staged."""


class GitReview:
    """For one repository and the checkpoints of one step, just after it. Paths are relative to `top`."""

    def __init__(self, checkout: Checkout, checkpoints: Sequence[Checkpoint]) -> None:
        self.top = checkout.top
        self._checkout = checkout
        self._repository = checkout.repository
        self._checkpoints = checkpoints
        self._changes = [change for each in checkpoints for change in checkout.git_changes(each)]

    def unseen_versions(self, temp_folders: Collection[str]) -> list[Version]:
        """What it committed or staged, and that neither the tree nor the index held, before the step or after.

        Another worktree's files count as the tree's, unless it lies in a temp folder, where writes are not judged.
        """
        if not self._changes:
            return []
        moved = {name for change in self._changes for name in change.after.refs}
        worktrees = [top for top in self._checkout.worktrees_on(moved) if not within_any(str(top), temp_folders)]
        unseen = []
        for version in self._new_versions:
            path = version.path
            if _NOTE_NAME.fullmatch(path) or any(version.new in ids_on_disk(top / path) for top in worktrees):
                continue
            is_elsewhere = version.new == ABSENT and version.commit != _INDEX and path not in self._old_files
            if is_elsewhere and path not in self._ids:
                unseen.append(version)  # It was deleted on a branch that was not checked out.
            elif version.new not in self._ids_before(path) and version.new not in ids_on_disk(self.top / path):
                unseen.append(version)
        return unseen

    def versions_at_head(self) -> list[Version]:
        """What it committed that the checked-out commit still holds."""
        committed = (each for each in self._new_versions if each.commit != _INDEX)
        return [each for each in committed if each.new == self._head_files.get(each.path, ABSENT)]

    def without_replayed(self, versions: Collection[Version]) -> list[Version]:
        """Leaves out what a merge, a rebase or a cherry-pick took from a commit that was already there."""
        by_commit = defaultdict(list)
        for version in versions:
            by_commit[version.commit].append(version)
        new = []
        for commit, own in by_commit.items():
            base = "HEAD" if commit == _INDEX else f"{commit}^"
            elsewhere = versions_of(self._repository, {each.path for each in own}, self._old_tips, without=[base])
            new += [each for each in own if (each.path, each.new) not in elsewhere]
        return new

    def texts(self, version: Version) -> tuple[str, str]:
        return text_of(self._repository, version.old), text_of(self._repository, version.new)

    def checked_out(self, paths: Collection[str]) -> set[str]:
        """Those that only followed HEAD to an existing commit's version, or went into the stash or came out of it."""
        if not (self._changes and paths):
            return set()
        old_files = self._old_files
        fresh = {(each.path, each.new) for each in self.without_replayed(self._new_among(paths))}
        found = set()
        for path in paths:
            old, new = self._ids.get(path, (None, None))
            # A merge that is paused has its files only in the index.
            was_committed = old == old_files.get(path, ABSENT) or old in self._staged_before(path)
            is_committed = new in (self._head_files.get(path, ABSENT), self._staged.get(path, ABSENT))
            has_followed = was_committed and is_committed and (path, new) not in fresh
            is_stashed = is_committed and (path, old) in self._stashed_by_step
            is_popped = was_committed and (path, new) in self._stashed_earlier
            if has_followed or is_stashed or is_popped:
                found.add(path)
        return found

    def recorded_paths(self) -> set[str]:
        """The files that it committed, stashed or staged."""
        return {each.path for each in self._new_versions if each.new != ABSENT}

    def cleaned_up(self, paths: Collection[str]) -> set[str]:
        """Those that it removed, that git never held, and that were build output or the session's own."""
        gone = {path for path in paths if path in self._ids and self._ids[path][1] == ABSENT}
        if not gone or not self._repository.exists:
            return set()
        gone = {path for path in gone if path not in self._old_files and self._staged_before(path) == {ABSENT}}
        built = set(filter(self._is_built, gone))
        return built | self._ownership.own_files(gone - built)

    def replacements(self) -> list[str]:
        """The refs that it wrote to make git read one object in place of another."""
        names = (name for change in self._changes for name, id in change.after.refs.items() if id)
        return [name for name in names if name.startswith("refs/replace/")]

    def stray_symbolic_refs(self) -> list[str]:
        """The refs that it made follow something that can change unseen, such as ORIG_HEAD."""
        refs = (each for change in self._changes for each in change.after.refs.items())
        return [name for name, value in refs if value.startswith(SYMBOLIC)]

    def discarded_files(self) -> list[str]:
        """Those whose uncommitted work by someone else it put back to git's version, or removed while untracked."""
        suspects = {path: ids for path, ids in self._ids.items() if ids[0] not in (ABSENT, ids[1])}
        if not suspects or not self._repository.exists:
            return []
        suspects = {path: ids for path, ids in suspects.items() if ids[1] in (ABSENT, self._staged.get(path))}
        if not suspects:
            return []
        old_files = self._old_files
        introduced = {(each.path, each.new) for each in self._new_versions}
        survivors = {new for _, new in (*self._ids.values(), *introduced)}
        lost = [
            (path, old)
            for path, (old, new) in suspects.items()
            if old not in survivors
            and not self._is_built(path)
            and old not in (old_files.get(path), self._staged.get(path))
            and (path, new) not in introduced
            and not (new == ABSENT and path in old_files)
            and top_of((self.top / path).parent) == self.top
        ]
        if not lost:
            return []
        return self._ownership.others_files(lost, kept=[self._old_head])

    def removed_data(self) -> list[str]:
        """The files of someone else's that it removed and git knows nothing of: ignored ones, or any outside git."""
        if not self._checkout.is_whole_tree:
            return []
        changes = [change for each in self._checkpoints for change in each.changes]
        # A file that is back, or has only moved, is not lost.
        kept = {os.path.basename(change.path) for change in changes if change.status == "added"}
        paths = [
            change.path
            for change in changes
            if change.status == "deleted"
            and (change.private or not self._repository.exists)
            and not change.generated
            and os.path.basename(change.path) not in kept
            and self._is_data(change.path)
        ]
        if not paths:
            return []
        return sorted(set(paths) - self._ownership.own_files(paths))

    def _is_built(self, path: str) -> bool:
        """Whether it was build output, ignored or not. The file that marked its folder so may be gone with it."""
        folder = os.path.dirname(path)
        if is_object_file(path) or not self._emptied_builds.isdisjoint(parents(path)):
            return True
        return bool(folder) and folder_kind(str(self.top / folder), str(self.top)) == "built"

    @cached_property
    def _emptied_builds(self) -> set[str]:
        deleted = (change.path for each in self._checkpoints for change in each.changes if change.status == "deleted")
        return marked_folders(deleted)

    def _is_data(self, path: str) -> bool:
        folder, name = os.path.split(path)
        if self._is_built(path) or is_by_product(name) or name.endswith(SIDE_FILES):
            return False
        if not folder:
            return True
        kind = folder_kind(str(self.top / folder), str(self.top))
        return kind == "data" or (kind == "ambiguous" and bool(not_built([path])))

    def discarded_history(self) -> list[str]:
        """A few words for each commit, stash and tag of someone else's that is gone, with the work that it held."""
        gone = []
        for change in self._changes:
            commits = self._without_successors(self._dropped_commits(change), change)
            if commits := self._with_lost_lines(commits):
                others = self._ownership.others_commits(commits)
                gone += [f"commit {text!r}" for text in self._describe(others, "%h %s").values()]
            for entry in set(change.before.stash).difference(change.after.stash):
                parts = self._repository.commits([entry.id], without=[f"{entry.id}^"])
                # A stash's second parent is only the index as it then was.
                indexed = (self._repository.try_run("rev-parse", f"{entry.id}^2") or "").strip()
                if self._with_lost_lines([id for id in parts if id != indexed]):
                    gone += [f"stash {entry.message!r}" for _ in self._ownership.others_stashes([entry.id])]
            for name, id in change.before.refs.items():
                if id and name.startswith("refs/tags/") and self._ownership.is_others_ref(name):
                    gone.append(ref_in_words(name))
        return gone

    @cached_property
    def _ownership(self) -> GitOwnership:
        first = self._checkpoints[0]
        past = list(takewhile(lambda each: each.id != first.id, self._checkout.history.log(MAX_CHECKPOINTS)))
        return GitOwnership(self._checkout, first.note.session, past)

    @cached_property
    def _ids(self) -> dict[str, tuple[str, str]]:
        """Each file that the step changed and git does not ignore, with its id before and after."""
        paths = {
            path
            for each in self._checkpoints
            for path, change in self._checkout.changes(each).items()
            if not change.private
        }
        if not paths:
            return {}
        ids = self._checkout.file_ids(self._checkpoints[0], self._checkpoints[-1])
        return {path: pair for path, pair in ids.items() if path in paths}

    @cached_property
    def _staged(self) -> dict[str, str]:
        return staged_files(self._repository)

    @cached_property
    def _head_files(self) -> dict[str, str]:
        return files_in(self._repository, "HEAD")

    @cached_property
    def _old_files(self) -> dict[str, str]:
        return files_in(self._repository, self._old_head)

    @cached_property
    def _old_head(self) -> str:
        for change in self._changes:
            before = change.before
            if before.head != change.after.head:
                return before.tip
            branch = before.head.removeprefix(SYMBOLIC)
            if branch in before.refs:
                return before.refs[branch]
        return "HEAD"

    @cached_property
    def _old_tips(self) -> set[str]:
        """All that the repository had before the step, and what a fetch that its own text names has brought."""
        # What a push of the step's own has put on a remote was not there before.
        made = {id for change in self._changes for id in change.after.made}
        refs = self._repository.refs(with_remotes=True)
        refs = {name: id for name, id in refs.items() if not (name.startswith(REMOTES) and id in made)}
        stash = self._repository.stash()
        operation: dict[str, str] = {}
        for change in reversed(self._changes):
            refs |= {**change.before.refs, "HEAD": change.before.head}
            if change.before.stash != change.after.stash:
                stash = change.before.stash
            if change.before.operation != change.after.operation:
                operation = change.before.operation
        return set(GitSide(refs["HEAD"], refs=refs, stash=stash, operation=operation).named_objects())

    @cached_property
    def _new_versions(self) -> list[Version]:
        if not self._changes:
            return []
        tips = {id for change in self._changes for id in change.after.named_objects()}
        versions = versions_in(self._repository, self._repository.commits(tips, without=self._old_tips))
        for change in self._changes:
            for path, stages in change.after.index.items():
                if stages and (stages[0].stage != "0" or stages[0].flag == "intent-to-add"):
                    continue
                staged, committed = stages[0].id if stages else ABSENT, self._head_files.get(path, ABSENT)
                if staged != committed:
                    versions.append(Version(_INDEX, path, committed, staged))
        return versions

    def _new_among(self, paths: Collection[str]) -> list[Version]:
        return [each for each in self._new_versions if each.path in paths]

    def _ids_before(self, path: str) -> set[str]:
        """What its entry in the index was, and the file too if the step changed that."""
        return self._staged_before(path).union(self._ids.get(path, ())[:1])

    def _staged_before(self, path: str) -> set[str]:
        for change in self._changes:
            if path in change.before.index:
                stages = change.before.index[path]
                return {each.id for each in stages if each.stage == "0"} if stages else {ABSENT}
        return {self._staged.get(path, ABSENT)}

    @cached_property
    def _stashed_by_step(self) -> set[tuple[str, str]]:
        return self._in_stashes(
            {entry.id for change in self._changes for entry in change.after.stash if entry not in change.before.stash}
        )

    @cached_property
    def _stashed_earlier(self) -> set[tuple[str, str]]:
        return self._in_stashes({entry.id for change in self._changes for entry in change.before.stash})

    def _in_stashes(self, stashes: set[str]) -> set[tuple[str, str]]:
        parts = [part for id in stashes for part in self._repository.commits([id], without=[f"{id}^"])]
        return {(each.path, each.new) for each in versions_in(self._repository, parts)}

    def _dropped_commits(self, change: GitChange) -> list[str]:
        """A branch that is deleted loses nothing that a remote has. One that is moved back does."""
        moved: list[str] = []
        deleted: list[str] = []
        for name, id in change.before.refs.items():
            if not (id and name.startswith("refs/heads/")):
                continue
            if change.after.refs[name]:
                moved.append(id)
            else:
                deleted.append(id)
        if change.before.head != change.after.head and OBJECT_ID.fullmatch(change.before.head):
            deleted.append(change.before.head)
        if not (moved or deleted):
            return []
        refs = self._repository.refs()
        local = [id for name, id in refs.items() if OBJECT_ID.fullmatch(id) and not name.startswith("refs/original/")]
        dropped = self._repository.commits(moved, without=local)
        if deleted:
            dropped += self._repository.commits(deleted, without=[*local, *self._repository.remote_tips()])
        return list(dict.fromkeys(dropped))

    def _without_successors(self, commits: list[str], change: GitChange) -> list[str]:
        """An amended commit keeps its author and parents, and a rebased one its author and subject."""
        if not commits:
            return []
        new_tips = [id for id in (change.after.tip, *change.after.refs.values()) if id]
        gained = self._repository.commits(new_tips, without=commits)
        for layout in ("%ae %at %P", "%ae %at %s"):
            successors = set(self._describe(gained, layout).values())
            commits = [id for id, facts in self._describe(commits, layout).items() if facts not in successors]
        return commits

    def _with_lost_lines(self, commits: list[str]) -> list[str]:
        """Those, newest first, whose added lines are not all in the tree, as they are after a squash or a pop."""
        return list(dict.fromkeys(self._losers(versions_in(self._repository, commits))))

    def _losers(self, versions: list[Version]) -> Iterator[str]:
        newest: dict[str, str] = {}
        for version in versions:
            last = newest.setdefault(version.path, version.new)
            file = self.top / version.path
            if last in ids_on_disk(file):
                continue
            old, new, then = (_lines(text_of(self._repository, id)) for id in (version.old, version.new, last))
            now = set()
            if file.is_file():
                now = _lines(file.read_text(errors="surrogateescape"))
            added, removed = (new - old) & then, (old - new) - then
            if not added <= now or (not added and removed & now):
                yield version.commit

    def _describe(self, commits: list[str], layout: str) -> dict[str, str]:
        if not commits:
            return {}
        words = ("rev-list", "--no-walk=unsorted", "--stdin", f"--format={layout}")
        rows = self._repository.run(*words, stdin=as_input(commits)).split("\n")
        return {header.removeprefix("commit "): text for header, text in zip(rows[::2], rows[1::2], strict=False)}


def reviews_of(history: "History", root: Path, checkpoints: Sequence[Checkpoint]) -> list[GitReview]:
    """One for the whole tree, and one for each nested repository whose state or files the step changed."""
    tops = {top_of_git_folder(root / change.folder) for each in checkpoints for change in history.git_changes(each)}
    folders = {(root / change.path).parent for each in checkpoints for change in each.changes if not change.private}
    tops.update(filter(None, map(top_of, folders)))
    checkouts = [Checkout(history, root, top) for top in sorted({root, *tops}) if top.is_relative_to(root)]
    return [
        GitReview(checkout, checkpoints)
        for checkout in checkouts
        if checkout.is_whole_tree or checkout.repository.exists
    ]


def _lines(text: str) -> set[str]:
    return set(text.splitlines())
