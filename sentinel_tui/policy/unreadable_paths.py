"""Finds the files that deny and ask rules keep from being read, so that the sandbox can hide them from code too."""

import os
from collections.abc import Iterator, Sequence

from sentinel_tui.policy.deny_rules import PathPattern
from sentinel_tui.policy.ledger import Contents
from sentinel_tui.repo.build_output import folder_kind
from sentinel_tui.repo.classify import TOOL_FOLDERS
from sentinel_tui.repo.git_index import is_tracked
from sentinel_tui.repo.lock_files import MANIFEST_OF
from sentinel_tui.repo.paths import Locations, Stamp, stamp_of, within, within_any
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.shell.types import Segment

_NOT_SEARCHED = TOOL_FOLDERS | {".git"}
_Scan = tuple[Stamp, list[str], list[str]]
"""A folder's stamp, its entries that match, and the folders to search next."""


class UnreadablePaths:
    """One for each session. A folder is listed again only when it has changed."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._scans: dict[tuple[str, str], _Scan] = {}

    def hide(self, profile: SandboxProfile, ledgers: Sequence[Contents], segments: Sequence[Segment]) -> None:
        """What an ask rule covers stays in sight of a command that names it, since that command is asked about."""
        named = [touch.path for segment in segments for touch in segment.touches if touch.access != "list"]
        for rule in (rule for ledger in ledgers for rule in ledger.restrictions.get("", ()) if rule.kind == "read"):
            pattern = PathPattern(rule.target, self._locations)
            if rule.action == "deny":
                profile.forbidden.update(self._covered_by(rule.target, pattern))
            elif not any(map(pattern.matches, named)):
                profile.hidden.update(self._covered_by(rule.target, pattern))
        profile.hidden |= profile.forbidden
        profile.revealed = {path for path in profile.revealed if not within_any(path, profile.forbidden)}

    def _covered_by(self, target: str, pattern: PathPattern) -> Iterator[str]:
        root, home = self._locations.root, self._locations.home
        top = root if within(root, pattern.folder) else pattern.folder
        # Hiding the whole tree, or a part of the system, would leave nothing that could run.
        if pattern.matches(root) or not (within(top, root) or within(top, home)):
            return
        if within(top, root) and not os.path.lexists(top):
            top = root  # It may be there in another letter case.
        found = [top] if pattern.matches(top) else self._search(top, target, pattern)
        for path in found:
            if os.path.exists(path) and not self._is_for_tools(path):
                yield from self._to_hide(os.path.realpath(path))

    def _to_hide(self, path: str) -> list[str]:
        """A tracked folder is hidden file by file, or git would take its files for deleted."""
        root = self._locations.root
        if not (within(path, root) and os.path.isdir(path) and is_tracked(path, root)):
            return [path]
        with os.scandir(path) as entries:
            return [each for entry in entries if not entry.is_symlink() for each in self._to_hide(entry.path)]

    def _search(self, top: str, target: str, pattern: PathPattern) -> list[str]:
        found, pending = [], [top]
        while pending:
            folder = pending.pop()
            stamp, scan = stamp_of(folder), self._scans.get((target, folder))
            if scan is None or scan[0] != stamp:
                scan = self._scans[target, folder] = (stamp, *_matches_and_folders(folder, pattern))
            found += scan[1]
            pending += scan[2]
        return found

    def _is_for_tools(self, path: str) -> bool:
        """Such a rule is there to save the model's context. Builds and tests still need these files."""
        root = self._locations.root
        if not within(path, root):
            return False
        if os.path.isdir(path):
            return os.path.basename(path) == ".git" or folder_kind(path, root) in ("dependencies", "built")
        return os.path.basename(path) in MANIFEST_OF


def _matches_and_folders(folder: str, pattern: PathPattern) -> tuple[list[str], list[str]]:
    matches, folders = [], []
    try:
        entries = list(os.scandir(folder))
    except OSError:
        entries = []
    for entry in entries:
        if pattern.matches(entry.path):
            matches.append(entry.path)
        elif entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_SEARCHED and pattern.overlaps(entry.path):
            folders.append(entry.path)
    return matches, folders
