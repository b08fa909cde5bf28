"""Rules on a write in one of the agent's worktrees as on the same path of the main tree."""

import os
from collections.abc import Collection

from msgspec import structs

from sentinel_tui.repo.paths import folded, within, within_any
from sentinel_tui.sandbox.write_rules import REFUSE, SAVE, Operation, WriteJudge, WriteRules, WriteRuling


class WorkspaceJudge(WriteJudge):
    """The main tree's judge, which hands each worktree's paths to a judge of that worktree."""

    def __init__(self, rules: WriteRules) -> None:
        super().__init__(rules)
        self._worktrees = {top: WriteJudge(_rules_for(top, rules)) for top in rules.worktrees.tops}

    def rule(self, path: str, operation: Operation, *, is_folder: bool, pid: int = 0) -> WriteRuling:
        for top, judge in self._worktrees.items():
            if path == f"{top}/.git":
                return self._rule_on_pointer(top, operation, pid)
            if within(path, top):
                ruling = judge.rule(path, operation, is_folder=is_folder, pid=pid)
                if ruling.action == "refuse" and self._is_removal(top, operation, pid):
                    return SAVE
                return ruling
        if operation == "remove" and self._is_removed_admin_file(path) and self._is_git(pid):
            return SAVE
        return super().rule(path, operation, is_folder=is_folder, pid=pid)

    def _rule_on_pointer(self, top: str, operation: Operation, pid: int) -> WriteRuling:
        """The `.git` file says which settings and hooks the person's git obeys there."""
        is_made = operation == "create" and top in self._rules.worktrees.made and self._is_git(pid)
        if is_made or self._is_removal(top, operation, pid):
            return SAVE
        return REFUSE

    def _is_removal(self, top: str, operation: Operation, pid: int) -> bool:
        return operation == "remove" and top in self._rules.worktrees.removed and self._is_git(pid)

    def _is_removed_admin_file(self, path: str) -> bool:
        return within_any(path, self._rules.removed_admin_folders)


def _rules_for(top: str, rules: WriteRules) -> WriteRules:
    def moved(paths: Collection[str], old: str = rules.root, new: str = top) -> frozenset[str]:
        """The same places in the worktree, and those that were named there."""
        named = {path for path in paths if within(path, new)}
        return frozenset(named | {new + path[len(old) :] for path in set(paths) - named if within(path, old)})

    own = structs.replace(
        rules,
        root=top,
        protected=frozenset(path for path in rules.protected if within(path, top)),
        opened=moved(rules.opened),
        opened_under=moved(rules.opened_under),
        granted=moved(rules.granted),
        withheld=moved(rules.withheld, folded(rules.root), folded(top)),
        # What a package manager can make again is not worth saving.
        installs=rules.installs or (top in rules.worktrees.removed and os.path.isdir(top)),
    )
    if rules.scope is not None:
        own.scope = moved(rules.scope)
    return own
