"""Shares out what has changed between two snapshots among the steps and the person.

Each changed path gets a list of versions, each with its authors. For a path that a write log claims, they come from
`logged_changes.py`, and are exact. A version that no log has is the person's, unless a step that is not traced could
have made it: see `suspects.py`.

A path waits while all who changed it are still running, so that a step usually has one checkpoint. It is due once one
of them has ended, or when the next writer could disturb it. The versions of the paths that are due are then dealt into
commits of one author each, in an order that keeps every path's own.
"""

import math
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sentinel_tui.checkpoints.leases import StepLease, WriteSet
from sentinel_tui.checkpoints.logged_changes import LoggedChanges
from sentinel_tui.checkpoints.records import CUT_OFF, IN_BACKGROUND, PERSONS_EDITS, CheckpointMetadata
from sentinel_tui.checkpoints.repository import Repository
from sentinel_tui.checkpoints.suspects import Authors, Suspects
from sentinel_tui.checkpoints.traces import Trace
from sentinel_tui.checkpoints.tree_update import TreeUpdate
from sentinel_tui.checkpoints.trees import Edit, Entry, Trees, is_kind, join
from sentinel_tui.repo.paths import parents

CHECKOUT = "Branch switch or rebase"
UNDATED = "Your edits, or a cut-off step's"
Entries = dict[str, Entry | None]


class Share(NamedTuple):
    """One commit to make."""

    note: CheckpointMetadata
    tree: bytes
    ended: StepLease | None = None
    """For the last commit of a step that has ended, which carries its attachments."""


class _Version(NamedTuple):
    authors: Authors
    entry: Entry | None
    at: float
    """When it was made, as far as that decides the order of commits."""


class Attribution:
    """One sharing out, of the differences from `old` to `new`. `ended` has the keys of the steps that are over."""

    def __init__(
        self,
        *,
        root: Path,
        trees: Trees,
        repository: Repository,
        leases: Sequence[StepLease],
        traces: Mapping[str, Trace],
        ended: Collection[str],
        old: bytes,
        new: bytes,
    ) -> None:
        self._trees = trees
        self._leases = {lease.key: lease for lease in leases}
        self._ended = ended
        self._old = old
        self._new = new
        self._logged = LoggedChanges(root, trees, old, new, traces)
        self._above_claims = {folder for path in self._logged.claimants for folder in parents(path)}
        edits = list(trees.differences(old, new))
        self._unlogged = [part for edit in edits for part in self._unclaimed_parts(edit)]
        self._untraced = [lease for lease in leases if not lease.is_traced]
        self._suspects = Suspects(
            root=root, trees=trees, repository=repository, leases=self._untraced, ended=ended, old=old, edits=edits
        )
        self._is_whole = True
        """Nothing is left for later."""
        self.stored: set[str] = set()
        """After `shares`, the claimed paths whose changes the commits' trees hold in full."""
        self.postponed = self._logged.changing & self._logged.claimants.keys()
        """Claimed paths that stay so, even for a step that has ended."""

    def shares(self, note: CheckpointMetadata, disturbed: WriteSet) -> list[Share]:
        """The commits that lead from `old` towards `new`. `note` is for what no step could have made."""
        versions = self._logged_versions(disturbed) | self._unlogged_versions(disturbed)
        self._replace_folders_last(versions)
        groups = list(_by_author(versions))
        with_commit = {authors.steps[0] for authors, _ in groups if _is_step(authors)}
        groups += [(Authors((key,)), {}) for key in self._leases if key not in with_commit and self._needs_commit(key)]
        last_of = {authors.steps[0]: index for index, (authors, _) in enumerate(groups) if _is_step(authors)}
        self._join_with_attachments(groups, last_of)
        last_change = max((index for index, (_, entries) in enumerate(groups) if entries), default=0)
        shares, tree = [], self._old
        for index, (authors, entries) in enumerate(groups):
            if entries and self._is_whole and index == last_change:
                tree = self._new
            elif entries:
                tree = TreeUpdate(self._trees, entries, self._logged.claimants).apply(tree, self._new)
            if not _is_step(authors):
                shares.append(Share(self._persons_note(authors, note, is_last=index == len(groups) - 1), tree))
                continue
            lease = self._leases[authors.steps[0]]
            is_final = last_of[lease.key] == index
            share = Share(self._steps_note(authors, entries, is_final=is_final), tree)
            if is_final and self._has_ended(lease):
                share = share._replace(ended=lease)
            shares.append(share)
        if note.stands_alone and not (shares and shares[-1].note == note):
            shares.append(Share(note, tree))
        return shares

    def _replace_folders_last(self, versions: dict[str, list[_Version]]) -> None:
        """Puts a file that took a folder's place after all changes in the folder, which would bring it back."""
        changed = [path for path, each in versions.items() if each]
        for path in {folder for each in changed for folder in parents(each)}:
            edit = self._logged.edit(path)
            if edit.new is None or edit.new.kind == "folder" or path in self._logged.changing:
                continue
            if versions.get(path):
                versions[path][-1] = versions[path][-1]._replace(at=math.inf)
            else:  # the folder came and went between the two snapshots
                versions[path] = [_Version(self._suspects.of(edit), edit.new, math.inf)]

    def _join_with_attachments(self, groups: list[tuple[Authors, Entries]], last_of: Mapping[str, int]) -> None:
        """Moves a change that only an attachment holds in full to its step's last commit, which has the attachments."""
        for index, (authors, entries) in enumerate(groups):
            if not _is_step(authors) or last_of[authors.steps[0]] == index:
                continue
            later = {path for _, each in groups[index + 1 :] for path in each}
            for path in (entries.keys() & self._logged.claimants.keys()) - self.stored:
                if later.isdisjoint((path, *parents(path))):
                    groups[last_of[authors.steps[0]]][1][path] = entries.pop(path)

    # Which versions are due

    def _unclaimed_parts(self, edit: Edit) -> Iterator[Edit]:
        """Where a file and a folder were swapped, somebody else may have made a part of the folder."""
        if edit.path not in self._logged.claimants:
            is_split = edit.covered and edit.path in self._above_claims and not is_kind(edit.old, "folder")
            if not (is_split and edit.new and edit.new.kind == "folder"):
                yield edit
                return
            yield edit._replace(new=edit.new._replace(sha=b""))
        if edit.covered:
            olds, news = self._trees.children(edit.old), self._trees.children(edit.new)
            for name in olds.keys() | news.keys():
                if olds.get(name) != news.get(name):
                    yield from self._unclaimed_parts(Edit(join(edit.path, name), olds.get(name), news.get(name)))

    def _logged_versions(self, disturbed: WriteSet) -> dict[str, list[_Version]]:
        claimants = self._logged.claimants
        ended = [lease for lease in self._untraced if self._has_ended(lease)]
        due = {
            path
            for path, traces in claimants.items()
            if disturbed.covers(path)
            or any(self._has_ended(self._leases[trace]) for trace in traces)
            or any(lease.reach.covers(path) for lease in ended)
        }
        # A folder and what it holds are stored together, whoever claims them.
        stored_whole = due | {edit.path for edit in self._unlogged if _replaces_folder(edit)}
        due.update([path for path in claimants.keys() - due if not stored_whole.isdisjoint(parents(path))])
        for path in [*due, *(edit.path for edit in self._unlogged)]:
            due.update(folder for folder in parents(path) if folder in claimants)
        due -= self.postponed
        self._is_whole &= len(due) == len(claimants)
        found: dict[str, list[_Version]] = {}
        for path in due:
            edit = self._logged.edit(path)
            if edit.covered:
                self.stored.add(path)
            found[path], entry = [], edit.old
            for version in self._logged.versions(path):
                if version.trace:
                    found[path].append(_Version(Authors((version.trace,)), version.entry, version.at))
                else:
                    found[path].append(self._unlogged_version(Edit(path, entry, version.entry)))
                entry = version.entry
        return found

    def _unlogged_versions(self, disturbed: WriteSet) -> dict[str, list[_Version]]:
        found = {}
        for edit in self._unlogged:
            cause = self._logged.cause_of(edit)
            if cause:
                version = _Version(Authors((cause,)), edit.new, math.inf)
            else:
                version = self._unlogged_version(edit)
            leases = [self._leases[key] for key in version.authors.steps]
            is_due = all(lease.is_standing for lease in leases) or any(map(self._has_ended, leases))
            if (is_due or disturbed.covers(edit.path)) and edit.path not in self._logged.changing:
                found[edit.path] = [version]
            else:
                self._is_whole = False
        return found

    def _unlogged_version(self, edit: Edit) -> _Version:
        """No log dates it. The person's come first, but not before the folder that a command made for them."""
        authors = self._suspects.of(edit)
        above = (self._logged.edit(path) for path in parents(edit.path) if path in self._logged.claimants)
        if edit.new and any(each.new and not is_kind(each.old, "folder") for each in above):
            return _Version(authors, edit.new, math.inf)
        if not _is_step(authors):
            return _Version(authors, edit.new, 0)
        if authors.steps[0] not in self._ended:
            return _Version(authors, edit.new, 1)
        return _Version(authors, edit.new, 2)

    def _has_ended(self, lease: StepLease) -> bool:
        return lease.key in self._ended

    def _needs_commit(self, key: str) -> bool:
        """Whether a step that changed nothing in the tree may still have something to record."""
        return key in self._ended or bool(self._contested(key))

    # What each commit says

    def _contested(self, key: str) -> set[str]:
        return self._logged.contested.get(key) or self._suspects.contested.get(key, set())

    def _persons_note(self, authors: Authors, note: CheckpointMetadata, *, is_last: bool) -> CheckpointMetadata:
        if authors.is_checkout:
            return replace(PERSONS_EDITS, label=CHECKOUT, session=note.session, beside=self._step_ids(authors.steps))
        if authors.is_undated:
            return replace(PERSONS_EDITS, label=UNDATED, session=note.session, beside=self._step_ids(authors.steps))
        if note.stands_alone and not is_last:  # a checkpoint that was asked for is of the whole tree
            return replace(PERSONS_EDITS, session=note.session, turn=note.turn)
        return note

    def _steps_note(self, authors: Authors, entries: Entries, *, is_final: bool) -> CheckpointMetadata:
        first, *others = (self._leases[key] for key in authors.steps)
        lasting: tuple[str, ...] = ()
        if is_final and self._has_ended(first) and not first.has_ended:
            lasting = first.note.lasting
        in_doubt: set[str] = set()
        for key in authors.steps:
            cut_off = self._suspects.cut_off.get(key)
            if cut_off and (entries or not first.is_standing):
                in_doubt |= (cut_off.undated & entries.keys()) | (cut_off.left - entries.keys())
        contested = self._contested(first.key)
        if not is_final:
            contested = contested & entries.keys()
        return replace(
            first.note,
            label=_label(first, others),
            lasting=lasting,
            beside=self._step_ids(authors.steps[1:]),
            is_wide=first.note.is_wide or authors.is_unexpected,
            in_doubt=tuple(sorted(in_doubt)),
            contested=tuple(sorted(contested)),
        )

    def _step_ids(self, keys: Sequence[str]) -> tuple[str, ...]:
        return tuple(self._leases[key].note.step for key in keys)


def _is_step(authors: Authors) -> bool:
    return bool(authors.steps) and not (authors.is_checkout or authors.is_undated)


def _replaces_folder(edit: Edit) -> bool:
    return is_kind(edit.old, "folder") and edit.new is not None and edit.new.kind in ("file", "link")


def _label(lease: StepLease, others: Sequence[StepLease]) -> str:
    label = lease.note.label
    if lease.has_ended:
        label += IN_BACKGROUND
    elif lease.until is not None:
        label = CUT_OFF + label
    if len(others) > 1:
        return f"{label} (or {others[0].note.label[:60]} and more)"
    if others:
        return f"{label} (or {others[0].note.label[:60]})"
    return label


def _by_author(versions: Mapping[str, list[_Version]]) -> Iterator[tuple[Authors, Entries]]:
    """Again and again, gives the author of the earliest version all of theirs that wait for nobody else's."""
    waiting = {path: deque(accumulate(each, _no_earlier)) for path, each in versions.items() if each}
    while waiting:
        authors = min((queue[0] for queue in waiting.values()), key=lambda version: version.at).authors
        others = _OthersVersions(waiting, authors)
        entries: Entries = {}
        for path, queue in list(waiting.items()):
            while queue and queue[0].authors == authors and queue[0].at <= others.earliest_around(path):
                entries[path] = queue.popleft().entry
            if not queue:
                del waiting[path]
        yield authors, entries


def _no_earlier(previous: _Version, version: _Version) -> _Version:
    return version._replace(at=max(previous.at, version.at))


class _OthersVersions:
    """When everybody but `authors` next changes each path. A folder and what it holds must keep their order too."""

    def __init__(self, waiting: Mapping[str, Sequence[_Version]], authors: Authors) -> None:
        self._at: dict[str, float] = {}
        self._beneath: dict[str, float] = {}
        for path, versions in waiting.items():
            times = [version.at for version in versions if version.authors != authors]
            if times:
                self._at[path] = times[0]
                for folder in parents(path):
                    self._beneath[folder] = min(times[0], self._beneath.get(folder, math.inf))

    def earliest_around(self, path: str) -> float:
        above = [self._at[folder] for folder in parents(path) if folder in self._at]
        return min([self._beneath.get(path, math.inf), *above])
