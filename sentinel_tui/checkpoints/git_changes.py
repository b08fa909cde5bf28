"""A change to one repository's state, and how to find it by comparing two copies of that state."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.checkpoints.attachments import attach
from sentinel_tui.checkpoints.diffs import readable
from sentinel_tui.checkpoints.git_branch_settings import BranchSettings, branch_settings
from sentinel_tui.checkpoints.git_repository import (
    OBJECT_ID,
    REMOTES,
    SUBMODULE_MODE,
    SYMBOLIC,
    GitRepository,
    IndexEntry,
    StashEntry,
)
from sentinel_tui.checkpoints.records import Attachment
from sentinel_tui.clipping import name_some

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.store import HistoryStore

MAX_NAMED_PATHS = 3
MAX_SUMMARY = 8


class GitSide(Struct, frozen=True, omit_defaults=True):
    """The parts of git's state that a change touched, as they were on one side of it."""

    head: str
    """Stated even if it did not change, since it tells which branch the files belonged to."""
    tip: str = ""
    """The commit that HEAD led to, where HEAD changed."""
    refs: dict[str, str] = {}
    """'' where the ref did not exist."""
    index: dict[str, tuple[IndexEntry, ...]] = {}
    stash: tuple[StashEntry, ...] = ()
    """The whole list, oldest first, if it changed."""
    operation: dict[str, str] = {}
    """All the files of the operation in progress, if any changed."""
    made: tuple[str, ...] = ()
    """The commits that a step made, and that only this side has."""
    packs: tuple[str, ...] = ()
    """The ids, in the chunk store, of packs with the objects that only this side needs."""
    settings: dict[str, BranchSettings] = {}
    """Of each branch whose settings changed."""
    stashed: tuple[str, ...] = ()
    """The files that a step put into the stash entries that it made, from the repository's top."""

    def tips(self) -> list[str]:
        """The objects that its refs, and a detached HEAD, name."""
        return [value for value in (self.head, *self.refs.values()) if OBJECT_ID.fullmatch(value)]

    def named_objects(self) -> Iterator[str]:
        """What its refs, stash and operation name. An operation's text may also hold ids of no object."""
        yield from self.tips()
        yield from (entry.id for entry in self.stash)
        for text in self.operation.values():
            yield from OBJECT_ID.findall(text)

    def blobs(self) -> Iterator[tuple[str, str]]:
        """Each path in its index, with the id of what is staged there."""
        for path, stages in self.index.items():
            for entry in stages:
                if entry.mode != SUBMODULE_MODE and entry.flag != "intent-to-add":
                    yield path, entry.id


class GitChange(Struct, frozen=True, omit_defaults=True):
    """What a step, or an undo, did to one repository."""

    folder: str
    """Its `.git` or git folder, relative to the root."""
    before: GitSide
    after: GitSide
    is_doubtful: bool = False
    """The person may have made it."""

    @property
    def is_empty(self) -> bool:
        return self.before == self.after

    @property
    def stashed_files(self) -> list[str]:
        """From the root."""
        top = self.folder.removesuffix(".git")
        return [top + path for path in self.after.stashed]

    def reversed(self) -> "GitChange":
        return replace(self, before=self.after, after=self.before)

    def describe(self) -> list[str]:
        """A few words for each part that changes."""
        before, after, parts = self.before, self.after, []
        if before.head != after.head:
            parts.append(f"HEAD moves from {short(before.head)} to {short(after.head)}")
        parts += [_describe_ref(name, id, after.refs[name]) for name, id in before.refs.items()]
        parts += [f"stash loses {entry.message!r}" for entry in before.stash if entry not in after.stash]
        parts += [f"stash gains {entry.message!r}" for entry in after.stash if entry not in before.stash]
        if before.index:
            parts.append(f"index changes for {name_some(list(before.index), MAX_NAMED_PATHS)}")
        if before.settings:
            parts.append(f"settings change for branch {name_some(list(before.settings), MAX_NAMED_PATHS)}")
        if before.operation != after.operation:
            parts.append("changes its unfinished merge, rebase or other operation")
        return parts


def difference(
    folder: str,
    old: GitRepository,
    new: GitRepository,
    *,
    compare_index: bool,
    compare_settings: bool,
    compare_remotes: bool,
) -> GitChange:
    """All that differs between two copies of a repository's state."""
    old_refs, new_refs = old.refs(), new.refs()
    if compare_remotes:
        was_anywhere = old.refs(with_remotes=True)
        for name, id in _remotes_with_new_commits(new, was_anywhere).items():
            old_refs[name], new_refs[name] = was_anywhere.get(name, ""), id
    before, after = GitSide(old_refs.pop("HEAD")), GitSide(new_refs.pop("HEAD"))
    if before.head != after.head:
        before = replace(before, tip=tip_of(before.head, old_refs))
        after = replace(after, tip=tip_of(after.head, new_refs))
    names = sorted({name for name, _ in old_refs.items() ^ new_refs.items()})
    before = replace(before, refs={name: old_refs.get(name, "") for name in names})
    after = replace(after, refs={name: new_refs.get(name, "") for name in names})
    if compare_index:
        old_index, new_index = _index_difference(old, new)
        before, after = replace(before, index=old_index), replace(after, index=new_index)
    if compare_settings:
        was, now = branch_settings(old), branch_settings(new)
        branches = sorted({branch for branch, _ in was.items() ^ now.items()})
        before = replace(before, settings={branch: was.get(branch, ()) for branch in branches})
        after = replace(after, settings={branch: now.get(branch, ()) for branch in branches})
    old_stash, new_stash = old.stash(), new.stash()
    if old_stash != new_stash:
        before, after = replace(before, stash=old_stash), replace(after, stash=new_stash)
    old_operation, new_operation = old.operation(), new.operation()
    if old_operation != new_operation:
        before, after = replace(before, operation=old_operation), replace(after, operation=new_operation)
    return GitChange(folder, before, after)


def _remotes_with_new_commits(new: GitRepository, old_refs: dict[str, str]) -> dict[str, str]:
    """The remote-tracking refs that now reach a commit which none of `old_refs` did."""
    refs = new.refs(with_remotes=True)
    moved = {name: id for name, id in refs.items() if name.startswith(REMOTES) and id != old_refs.get(name)}
    known = list(filter(OBJECT_ID.fullmatch, old_refs.values()))
    return {name: id for name, id in moved.items() if OBJECT_ID.fullmatch(id) and new.commits([id], without=known)}


def commits_made(change: GitChange, old: GitRepository, live: GitRepository) -> tuple[str, ...]:
    """The commits that the change's refs gained, other than those that already existed or were fetched."""
    tips = change.after.tips()
    if not tips:
        return ()
    known = {value for value in old.refs().values() if OBJECT_ID.fullmatch(value)} | old.remote_tips()
    known |= {id for id, message in live.reflog("--remotes") if message != "update by push"}
    return tuple(old.commits(tips, without=known))


def files_stashed(change: GitChange, repository: GitRepository) -> tuple[str, ...]:
    """What the new stash entries hold, whether tracked or not."""
    paths: set[str] = set()
    for entry in change.after.stash:
        if entry not in change.before.stash:
            edited = repository.try_run("diff-tree", "-r", "-z", "--name-only", f"{entry.id}^", entry.id)
            untracked = repository.try_run("ls-tree", "-r", "-z", "--name-only", "--full-tree", f"{entry.id}^3")
            paths.update(f"{edited or ''}{untracked or ''}".split("\0"))
    return tuple(sorted(paths - {""}))


def tip_of(head: str, refs: dict[str, str]) -> str:
    """'' on a branch that has no commit yet."""
    if head.startswith(SYMBOLIC):
        return refs.get(head.removeprefix(SYMBOLIC), "")
    return head


def same_content(first: tuple[IndexEntry, ...], second: tuple[IndexEntry, ...]) -> bool:
    """Flags do not count: Sentinel itself marks secrets for as long as a command runs."""
    return [(each.mode, each.id, each.stage) for each in first] == [(each.mode, each.id, each.stage) for each in second]


def _describe_ref(name: str, before: str, after: str) -> str:
    if not before:
        return f"{ref_in_words(name)} is made at {short(after)}"
    if not after:
        return f"{ref_in_words(name)} is deleted (it was at {short(before)})"
    return f"{ref_in_words(name)} moves from {short(before)} to {short(after)}"


def ref_in_words(name: str) -> str:
    return name.replace("refs/heads/", "branch ", 1).replace("refs/tags/", "tag ", 1)


def short(value: str) -> str:
    """A ref's value, for a person to read."""
    if value.startswith(SYMBOLIC):
        return value.removeprefix(SYMBOLIC).removeprefix("refs/heads/")
    return value[:7] or "none"


def _index_difference(
    old: GitRepository, new: GitRepository
) -> tuple[dict[str, tuple[IndexEntry, ...]], dict[str, tuple[IndexEntry, ...]]]:
    old_rows, new_rows = old.index_rows(), new.index_rows()
    paths = {row.partition("\t")[2] for row in old_rows ^ new_rows}
    before, after = old.index_entries(old_rows, paths), new.index_entries(new_rows, paths)
    changed = sorted(path for path in paths if not same_content(before[path], after[path]))
    return {path: before[path] for path in changed}, {path: after[path] for path in changed}


def attach_changes(store: "HistoryStore", changes: Sequence[GitChange]) -> Attachment:
    """`changes` are oldest first."""
    # The standard library's JSON, since it can escape a name that is not UTF-8.
    body = json.dumps(msgspec.to_builtins(changes)).encode()
    summary = [f"{name_repository(change.folder)} {part}" for change in changes for part in change.describe()]
    if len(summary) > MAX_SUMMARY:
        summary[MAX_SUMMARY:] = [f"and {len(summary) - MAX_SUMMARY} more changes to git"]
    packs = [id for change in changes for id in (*change.before.packs, *change.after.packs)]
    return attach(store, "git", body, needs=packs, summary=[readable(line) for line in summary])


def read_changes(body: bytes) -> list[GitChange]:
    return msgspec.convert(json.loads(body), list[GitChange])


def name_repository(folder: str) -> str:
    if folder == ".git":
        return "git"
    return f"git ({folder.removesuffix('/.git')})"
