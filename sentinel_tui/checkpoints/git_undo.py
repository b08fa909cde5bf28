"""Git's kind of attachment: works out how to take back changes to git's state, and applies that."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sentinel_tui.checkpoints import git_state, git_writer
from sentinel_tui.checkpoints.attachments import AttachmentPlan, UndoRequest, bodies
from sentinel_tui.checkpoints.diffs import readable
from sentinel_tui.checkpoints.git_branch_settings import BranchSettings, branch_settings
from sentinel_tui.checkpoints.git_changes import (
    GitChange,
    GitSide,
    attach_changes,
    name_repository,
    read_changes,
    ref_in_words,
    same_content,
    short,
    tip_of,
)
from sentinel_tui.checkpoints.git_packs import restore_objects
from sentinel_tui.checkpoints.git_repository import REMOTES, SYMBOLIC, GitRepository, lines
from sentinel_tui.checkpoints.records import Conflict
from sentinel_tui.checkpoints.trees import within
from sentinel_tui.repo.git import own_git_folder
from sentinel_tui.repo.worktrees import AgentWorktrees

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.store import HistoryStore

_MAX_CHECKED_COMMITS = 200


class GitKind:
    """See `AttachmentKind`."""

    def __init__(self, root: Path, store: "HistoryStore") -> None:
        self._root = root
        self._store = store

    def plan(self, request: UndoRequest) -> AttachmentPlan:
        plan = self._plan_changes(request)
        head = git_state.current_head(self._root)
        followed = {head}
        if plan.git_head:
            head = plan.git_head
            for body in bodies(self._store, request.commits, "git"):
                changes = [change for change in read_changes(body) if change.folder == ".git"]
                followed.update(side.head for change in changes for side in (change.before, change.after))
        others = sorted(self._heads_of_files(request) - followed - {""})
        if head and others and not plan.conflicts:
            names = " and ".join(map(short, others))
            warning = f"git stays on {short(head)}, though this takes files back to how they were on {names}"
            plan = plan._replace(lasting=(*plan.lasting, warning))
        return plan._replace(git_head=head)

    def _heads_of_files(self, request: UndoRequest) -> set[str]:
        """Where git's HEAD was when the files were as the undo will make them."""
        commits = [commit for commit in request.commits if commit.checkpoint.changes]
        if request.is_restore and commits:
            commits = [request.commits[-1]]
        heads = set()
        for commit in commits:
            note = commit.checkpoint.note
            # The person's edits may be the very checkout that changed the branch.
            if commit.parent and (request.is_restore or note.kind in ("person", "manual", "start")):
                note = self._store.commit(commit.parent).checkpoint.note
            heads.add(note.git_head)
        return heads

    def _plan_changes(self, request: UndoRequest) -> AttachmentPlan:
        changes: dict[str, list[GitChange]] = {}
        for body in bodies(self._store, request.commits, "git"):
            for change in reversed(read_changes(body)):
                changes.setdefault(change.folder, []).append(change)
        if changes and request.paths is not None:
            return AttachmentPlan(lasting=("git's branches and index stay, since only some files are undone",))
        planned, conflicts, lasting, doubts = [], [], [], []
        for folder, newest_first in changes.items():
            repository, name = self._repository(folder), name_repository(folder)
            if not repository.exists:
                lasting.append(f"changes to {name}, whose repository has gone")
                continue
            to_take_back, staying = _sparing_stashes(newest_first, request.kept)
            reversal = _Reversal(repository, to_take_back, AgentWorktrees(self._store.folder).present())
            if reversal.obstacles and request.prefer:
                lasting += [f"{name} stays as it is: {why}" for why in reversal.obstacles]
                continue
            lasting += staying
            conflicts += [Conflict(folder, why) for why in reversal.obstacles]
            if not reversal.change.is_empty and not reversal.obstacles:
                planned.append(reversal.change)
                if any(change.is_doubtful for change in newest_first):
                    doubts.append(
                        f"If you used {name} while the command ran, this undoes that too. A redo brings it back."
                    )
        plan = AttachmentPlan(conflicts=tuple(conflicts), lasting=tuple(lasting), doubts=tuple(doubts))
        if planned:
            head = next((change.after.head for change in planned if change.folder == ".git"), "")
            return plan._replace(attachment=attach_changes(self._store, planned), git_head=head)
        return plan

    def check(self, body: bytes) -> None:
        for change in read_changes(body):
            repository = self._repository(change.folder)
            git_writer.check(repository, change)
            restore_objects(repository, change.after, self._store.chunks)

    def apply(self, body: bytes) -> None:
        for change in read_changes(body):
            repository = self._repository(change.folder)
            git_writer.check(repository, change)  # again, since writing the files took time
            git_writer.write(repository, change)

    def roll_back(self, body: bytes) -> None:
        for change in read_changes(body):
            repository = self._repository(change.folder)
            if repository.exists:
                restore_objects(repository, change.before, self._store.chunks)
                git_writer.write(repository, change.reversed())

    def _repository(self, folder: str) -> GitRepository:
        return GitRepository.at(self._root / folder)


class _Reversal:
    """Takes back changes to one repository on paper. `change` leads from its present state to the outcome."""

    def __init__(self, repository: GitRepository, newest_first: Sequence[GitChange], worktrees: Sequence[str]) -> None:
        """The files and index of the agent's `worktrees` go back with their branches."""
        self._undone_too = {Path(own_git_folder(f"{top}/.git")) for top in worktrees}
        self._repository = repository
        self._changes = newest_first
        self._now_refs = repository.refs(with_remotes=True)
        paths = {path: () for change in newest_first for path in change.after.index}
        self._now = GitSide(
            head=self._now_refs["HEAD"],
            index=git_writer.staged(repository, GitSide("", index=dict(paths))),
            stash=repository.stash(),
            operation=repository.operation(),
        )
        self._refs = dict(self._now_refs)
        self._index = dict(self._now.index)
        self._stash = list(self._now.stash)
        self._operation = self._now.operation
        found = self._take_back_all()
        self.change = self._outcome()
        found += self._shared_commits()
        found += self._other_obstacles()
        self.obstacles = list(dict.fromkeys(found))
        """Why it cannot be applied."""

    def _take_back_all(self) -> list[str]:
        """Commands that ran side by side are stored as they ended, so a change may have to wait for an older one."""
        waiting = list(self._changes)
        while waiting:
            taken = next((change for change in waiting if self._try_to_take_back(change)), None)
            if taken is None:
                break
            waiting.remove(taken)
        return [why for change in waiting for why in self._take_back(change)]

    def _try_to_take_back(self, change: GitChange) -> bool:
        """Leaves all as it was if something stands in the way."""
        earlier = dict(self._refs), dict(self._index), list(self._stash), self._operation
        if self._take_back(change):
            self._refs, self._index, self._stash, self._operation = earlier
            return False
        return True

    def _take_back(self, change: GitChange) -> list[str]:
        before, after = change.before, change.after
        self._take_back_stash(before, after)
        return [
            *self._take_back_refs(before, after),
            *self._take_back_index(before, after),
            *self._take_back_operation(before, after),
        ]

    def _has_moved(self, side: GitSide) -> bool:
        """Whether the side's branch has been moved since, other than by the changes that are being taken back."""
        branch, tip = side.head.removeprefix(SYMBOLIC), tip_of(side.head, self._refs)
        own_tips = {each.refs.get(branch) for change in self._changes for each in (change.before, change.after)}
        return tip != side.tip and not own_tips.issuperset((tip, side.tip))

    def _take_back_refs(self, before: GitSide, after: GitSide) -> Iterator[str]:
        head = self._refs["HEAD"]
        pending = [name for name, id in before.refs.items() if self._refs.get(name, "") != id]
        moves_head = before.head != after.head and head != before.head
        if head != after.head and (moves_head or after.head.removeprefix(SYMBOLIC) in pending):
            yield f"this was done on {short(after.head)}, and you are now on {short(head)}"
        elif moves_head:
            self._refs["HEAD"] = before.head
            # The files that come back are those of the two branches as they were then.
            for side in (before, after):
                if side.head.removeprefix(SYMBOLIC) not in pending and self._has_moved(side):
                    yield f"branch {short(side.head)} has been moved since the switch"
        for name in pending:
            now = self._refs.get(name, "")
            if now == after.refs[name]:
                self._refs[name] = before.refs[name]
            elif now and after.refs[name] and not self._repository.commits([after.refs[name]], without=[now]):
                yield f"{ref_in_words(name)} has newer commits that build on {short(after.refs[name])}"
            else:
                yield f"{ref_in_words(name)} has been moved since, from {short(after.refs[name])} to {short(now)}"

    def _take_back_index(self, before: GitSide, after: GitSide) -> Iterator[str]:
        for path, stages in before.index.items():
            if same_content(self._index[path], after.index[path]):
                self._index[path] = stages
            elif not same_content(self._index[path], stages):
                yield f"{path!r} has been staged differently since"

    def _take_back_stash(self, before: GitSide, after: GitSide) -> None:
        """By entry, so that what the person has stashed or dropped since stays so."""
        for entry in after.stash:
            if entry not in before.stash and entry in self._stash:
                self._stash.remove(entry)
        for position, entry in enumerate(before.stash):
            if entry not in after.stash and entry not in self._stash:
                self._stash.insert(position, entry)

    def _take_back_operation(self, before: GitSide, after: GitSide) -> Iterator[str]:
        if before.operation == after.operation or self._operation == before.operation:
            return
        if self._operation == after.operation:
            self._operation = before.operation
        else:
            yield "the merge, rebase or other operation in progress has moved on since"

    def _outcome(self) -> GitChange:
        now = self._now
        names = [name for name, id in self._refs.items() if name != "HEAD" and id != self._now_refs.get(name, "")]
        paths = [path for path, stages in self._index.items() if not same_content(stages, now.index[path])]
        before = GitSide(
            head=now.head,
            refs={name: self._now_refs.get(name, "") for name in names},
            index={path: now.index[path] for path in paths},
        )
        after = GitSide(
            head=self._refs["HEAD"],
            refs={name: self._refs[name] for name in names},
            index={path: self._index[path] for path in paths},
        )
        if before.head != after.head:
            before = replace(before, tip=tip_of(before.head, self._now_refs))
            after = replace(after, tip=tip_of(after.head, self._refs))
        if tuple(self._stash) != now.stash:
            before, after = replace(before, stash=now.stash), replace(after, stash=tuple(self._stash))
        if self._operation != now.operation:
            before, after = replace(before, operation=now.operation), replace(after, operation=self._operation)
        was, will_be = self._settings_taken_back()
        before, after = replace(before, settings=was), replace(after, settings=will_be)
        if before != after:
            sides = [side for change in self._changes for side in (change.before, change.after)]
            packs = tuple(dict.fromkeys(id for side in sides for id in side.packs))
            made = {id for side in sides for id in side.made}
            before = replace(before, packs=packs, made=self._only_in(before, after, made))
            after = replace(after, packs=packs, made=tuple(sorted(made.difference(before.made))))
        return GitChange(self._changes[0].folder, before, after)

    def _settings_taken_back(self) -> tuple[dict[str, BranchSettings], dict[str, BranchSettings]]:
        """Those that change, now and afterwards. A branch whose settings the person has changed since keeps them."""
        if not any(change.before.settings for change in self._changes):
            return {}, {}
        now = branch_settings(self._repository)
        outcome = dict(now)
        for change in self._changes:
            for branch, settings in change.before.settings.items():
                if outcome.get(branch, ()) == change.after.settings[branch]:
                    outcome[branch] = settings
        branches = [branch for branch, settings in outcome.items() if settings != now.get(branch, ())]
        return {each: now.get(each, ()) for each in branches}, {each: outcome[each] for each in branches}

    def _only_in(self, side: GitSide, other: GitSide, commits: set[str]) -> tuple[str, ...]:
        """Those of `commits` that the side's refs reach and the other's do not, newest first."""
        if not commits:
            return ()
        return tuple(id for id in self._repository.commits(side.tips(), without=other.tips()) if id in commits)

    def _shared_commits(self) -> Iterator[str]:
        """The commits that would be taken back, and that a remote or another branch or tag has."""
        going = self.change.before.made
        if not going:
            return
        options = [f"--contains={id}" for id in going[-_MAX_CHECKED_COMMITS:]]
        places = ("refs/heads/", "refs/tags/", REMOTES)
        holders = lines(self._repository.run("for-each-ref", "--format=%(refname)", *options, *places))
        for name in [name for name in holders if name not in self.change.before.refs][:3]:
            not_held = self._repository.commits(going, without=[name])
            newest = next(id for id in going if id not in not_held)
            commit = self._repository.run("rev-list", "-1", "--format=%h %s", newest).split("\n")[1]
            if name.startswith(REMOTES):
                yield f"commit {commit!r} was pushed to {name.removeprefix(REMOTES)}"
            else:
                yield f"{ref_in_words(name)} builds on commit {commit!r}"

    def _other_obstacles(self) -> Iterator[str]:
        before, after = self.change.before, self.change.after
        if before.head == after.head and not before.refs:
            return
        target = after.head.removeprefix(SYMBOLIC)
        for branch in self._repository.branches_elsewhere(apart_from=self._undone_too):
            if branch in before.refs or (before.head != after.head and branch == target):
                yield f"{ref_in_words(branch)} is checked out in another worktree"
        is_busy = any(name.startswith(("MERGE_HEAD", "rebase-", "sequencer")) for name in self._now.operation)
        if is_busy and before.operation == after.operation and (before.head != after.head or target in before.refs):
            yield "a merge, rebase or cherry-pick is in progress"


def _sparing_stashes(changes: Sequence[GitChange], kept: Collection[str]) -> tuple[list[GitChange], list[str]]:
    """The changes without the stash entries that have to stay, and a sentence for each of those.

    A file that is kept as it is does not get back what was stashed, of which the entry may be the only copy.
    """
    remaining, sentences = [], []
    for change in changes:
        held = [path for path in change.stashed_files if within(path, kept)]
        new = [entry for entry in change.after.stash if held and entry not in change.before.stash]
        sentences += [f"stash {entry.message!r} stays, since it holds changes to {readable(held[0])}" for entry in new]
        stash = tuple(entry for entry in change.after.stash if entry not in new)
        remaining.append(replace(change, after=replace(change.after, stash=stash)))
    return remaining, sentences
