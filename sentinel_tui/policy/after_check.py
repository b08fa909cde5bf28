"""The after-check's policy: which of the changes that a step really made count, and what they would have required."""

import os
from collections.abc import Collection
from functools import cache

from msgspec import Struct, structs

from sentinel_tui.checkpoints.records import Change, Checkpoint, CheckpointMetadata
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.new_files import whole_build_folders
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.policy.worktrees import is_as_checked_out
from sentinel_tui.repo.build_output import folder_kind, is_by_product, is_tools_ignore_file
from sentinel_tui.repo.classify import is_editor_state
from sentinel_tui.repo.gates import gates_of
from sentinel_tui.repo.gitignore import any_file_in, is_ignored
from sentinel_tui.repo.paths import Locations, within, within_any
from sentinel_tui.repo.protection import Protection
from sentinel_tui.sandbox.profile import WorktreeUse
from sentinel_tui.shell.types import Touch

_GUARDED_KINDS = ("gate", "protected")
"""The requirements that count for any change, even one to an ignored file."""


class ChangeSet(Struct, frozen=True):
    """What several checkpoints changed, taken together."""

    checkpoints: list[Checkpoint]
    changes: list[Change]
    edits_ignore_rules: bool
    """Ignoring a file in the same step does not make the change to it harmless."""
    is_shared: bool
    """Another step ran at the same time, and may have made some of the changes."""

    @classmethod
    def of(cls, checkpoints: list[Checkpoint]) -> "ChangeSet":
        first: dict[str, Change] = {}
        last: dict[str, Change] = {}
        for checkpoint in checkpoints:
            for change in checkpoint.changes:
                first.setdefault(change.path, change)
                last[change.path] = change
        changes = [each for each in last.values() if (first[each.path].status, each.status) != ("added", "deleted")]
        changes = [each for each in changes if not is_tools_ignore_file(each.path)]
        return cls(
            checkpoints,
            changes,
            edits_ignore_rules=_edits_ignore_rules(changes),
            is_shared=any(each.note.step and each.note.beside for each in checkpoints),
        )

    def without_builds_ignore_files(self, root: str) -> "ChangeSet":
        """A build tool such as Meson puts a `.gitignore` in the folder that it makes. That hides nobody's work."""
        own = {f"{folder}/.gitignore" for folder in whole_build_folders(self.changes, root)}
        changes = [each for each in self.changes if each.path not in own]
        return structs.replace(self, changes=changes, edits_ignore_rules=_edits_ignore_rules(changes))

    @property
    def is_traced(self) -> bool:
        """Whether a write log shows who made every change."""
        return all(_is_traced(each.note) for each in self.checkpoints)

    @property
    def changes_git(self) -> bool:
        return any(attachment.kind == "git" for each in self.checkpoints for attachment in each.attachments)

    def unstored(self, paths: list[str]) -> list[str]:
        """Those of the paths whose change no undo can take back."""
        uncovered = {change.path for change in self.changes if not change.covered}
        return [path for path in paths if path in uncovered]

    def checkpoint_with(self, path: str) -> str:
        """The id of the first checkpoint that changed the path."""
        for checkpoint in self.checkpoints:
            if any(change.path == path for change in checkpoint.changes):
                return checkpoint.id
        return self.checkpoints[-1].id


def _edits_ignore_rules(changes: list[Change]) -> bool:
    return any(os.path.basename(each.path) == ".gitignore" and not each.private for each in changes)


def overreach_of_step(
    monitor: Monitor, principal: str, verdict: Verdict, made: ChangeSet, writes_beside: Collection[str]
) -> list[Requirement]:
    """`writes_beside` are the paths that the session's other steps, running at the same time, were allowed to write."""
    root, profile = monitor.locations.root, verdict.profile
    cleared = {*verdict.writes, *writes_beside}
    # What mounts let a command write outside its scope is a cache, or was opened by a person.
    use = profile.worktrees if profile else WorktreeUse()
    scope = {root, *use.tops}
    if profile and profile.scope is not None and not made.is_traced:
        scope = set(profile.scope)
    requirements = []
    for change in _without_build_output(made, monitor.locations):
        path = os.path.normpath(os.path.join(root, change.path))
        if _is_gits_own_work(path, use):
            continue
        if profile and profile.makes_repository and _is_new_git_folder(change):
            continue  # The sandbox has set aside whatever in it would make git run a program.
        if change.exposed or (within_any(path, scope) and not within_any(path, cleared)):
            requirements += _requirements(monitor, principal, change, made)
        elif change.status == "deleted" and path in verdict.writes:
            # Being allowed to write a gated file does not allow deleting it. The gate knows which was given.
            requirements += [each for each in _requirements(monitor, principal, change, made) if each.kind == "gate"]
    # What the person allowed for this call alone is in nobody's store.
    allowed = {(each.kind, each.path, each.gate) for each in verdict.requirements}
    requirements = [each for each in requirements if (each.kind, each.path, each.gate) not in allowed]
    requirements = [each for each in requirements if not _is_checked_out(each.path, use)]
    if profile:
        return [each for each in requirements if not _is_granted(each, profile.writable)]
    return requirements


def _is_gits_own_work(path: str, use: WorktreeUse) -> bool:
    """A new worktree's `.git` file, or the files of one that has been removed."""
    is_removed = any(within(path, top) and not os.path.lexists(top) for top in use.removed)
    return is_removed or any(path == f"{top}/.git" for top in use.made)


def _is_checked_out(path: str, use: WorktreeUse) -> bool:
    return any(within(path, top) and is_as_checked_out(path, top) for top in use.made)


def _is_new_git_folder(change: Change) -> bool:
    return change.status == "added" and os.path.basename(change.path) == ".git"


def without_scope(requirements: list[Requirement]) -> list[Requirement]:
    """Those that a Write scope could not meet: the gates and the protected files."""
    return [each for each in requirements if each.kind in _GUARDED_KINDS]


def _is_granted(requirement: Requirement, writable: set[str]) -> bool:
    """Whether a person let the command's shape write the path, after the sandbox had blocked that."""
    if requirement.kind == "gate":
        return requirement.path in writable and requirement.access != "delete"
    return requirement.kind == "scope" and within_any(requirement.path, writable)


def _is_traced(note: CheckpointMetadata) -> bool:
    is_doubtful = note.is_wide or note.beside or note.in_doubt or note.contested or note.is_cut_off
    return note.kind == "step" and not is_doubtful


def overreach_between_steps(monitor: Monitor, made: ChangeSet, *, is_agents_work: bool) -> list[Requirement]:
    """For changes that no running step answers for. The Write scope counts only where the agent made them."""
    requirements = []
    for change in _without_build_output(made, monitor.locations):
        requirements += _requirements(monitor, MAIN, change, made)
    if is_agents_work:
        return requirements
    return without_scope(requirements)


def is_guarded(locations: Locations, protection: Protection, path: str, is_folder: bool) -> bool:
    """Whether a change to this path of the tree matters even inside an ignored folder."""
    if gates_of(locations).on(path, is_folder):
        return True
    full = f"{locations.root}/{path}"
    return bool(protection.why(full)) and not is_editor_state(full)


def _without_build_output(made: ChangeSet, locations: Locations) -> list[Change]:
    """A write log lists what a build or an install puts in its ignored folders too, such as copies of migrations."""
    if not made.is_traced or made.edits_ignore_rules:
        return made.changes
    root = locations.root

    @cache
    def is_output(folder: str) -> bool:
        path = f"{root}/{folder}"
        return (
            bool(folder) and folder_kind(path, root) != "data" and is_ignored(any_file_in(path), root, locations.home)
        )

    def is_built(change: Change) -> bool:
        if change.path.startswith("../"):
            return change.generated
        return is_output(os.path.dirname(change.path))

    return [each for each in made.changes if each.exposed or not each.private or not is_built(each)]


def _requirements(monitor: Monitor, principal: str, change: Change, made: ChangeSet) -> list[Requirement]:
    """Ignored build output, caches and logs need no Write scope. Nor does any ignored file that the tracer saved."""
    path = os.path.normpath(os.path.join(monitor.locations.root, change.path))
    touch = Touch(path, "delete" if change.status == "deleted" else "write")
    is_output = made.is_traced or change.generated or is_by_product(change.path)
    is_kept_work = not change.private or (change.covered and not is_output)
    counts = made.edits_ignore_rules or change.exposed or is_kept_work
    return [each for each in monitor.overreach(principal, [touch]) if counts or each.kind in _GUARDED_KINDS]
