"""Opens the agent's worktrees to a traced command."""

import os
from collections.abc import Collection
from contextlib import suppress

from msgspec import structs

from sentinel_tui.repo.git import own_git_folder
from sentinel_tui.repo.paths import Locations, upwards, within, within_any
from sentinel_tui.repo.protection import indirectly_protected
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.path_index import SensitivePathIndex
from sentinel_tui.sandbox.profile import WorktreeUse
from sentinel_tui.sandbox.write_rules import WriteRules


class WorktreeMounts:
    """For one session. The tracer guards a worktree's secrets, since a mount would keep git from removing it."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._indexes: dict[str, SensitivePathIndex] = {}

    def open(self, mounts: MountTable, use: WorktreeUse) -> list[str]:
        """Returns the folders to remove afterwards if they are empty, since a command cannot remove a mount point."""
        leftovers = []
        for top in use.tops:
            if within(top, self._locations.root):
                continue
            if top in use.made:
                leftovers += [each for each in upwards(top) if not os.path.lexists(each)]
                with suppress(OSError):  # git then reports it
                    os.makedirs(top, exist_ok=True)
            elif top in use.removed:
                leftovers.append(top)
            mounts.allow(top)
        return leftovers

    def refresh(self, changed: Collection[str]) -> None:
        for top, index in self._indexes.items():
            index.refresh(path for path in map(os.path.normpath, changed) if within(path, top))

    def add_rules(self, rules: WriteRules, use: WorktreeUse, revealed: Collection[str]) -> None:
        present = [top for top in use.tops if top not in use.made]
        self._indexes = {top: self._index(top) for top in present}
        secrets = {path for index in self._indexes.values() for path in index.secret_targets()}
        secrets = {path for path in secrets if not within_any(path, revealed)}
        rules.worktrees = use
        rules.secrets |= secrets
        rules.checks_reads |= bool(secrets)
        rules.untrusted += use.tops
        rules.removed_admin_folders = frozenset(admin_folders(use.removed))
        for top in present:
            found = indirectly_protected(top, structs.replace(self._locations, root=top))
            rules.protected |= {path for path in found if within(path, top)}

    def _index(self, top: str) -> SensitivePathIndex:
        if top in self._indexes:
            return self._indexes[top]
        return SensitivePathIndex(structs.replace(self._locations, root=top), lambda path, is_folder: False)


def admin_folders(tops: Collection[str]) -> set[str]:
    return {own_git_folder(f"{top}/.git") for top in tops}
