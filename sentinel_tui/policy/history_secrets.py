"""Asks about a command that could print a live secret from git's history, where no file name gives it away."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from sentinel_tui.policy.git_call import GitCall, git_call
from sentinel_tui.policy.git_exposure import Exposure, can_expose
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.git import GitError, git_folders, top_of
from sentinel_tui.repo.git_objects import GitObjects
from sentinel_tui.repo.live_secrets import LiveSecrets
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.types import Segment

SEARCH_SECONDS = 4.0
_LEAVE_REFS_ALONE = ("add", "stage", "rm", "mv", "restore", "apply", "push", "clean")
_ADD_A_COMMIT = ("commit", "stash", "fetch")
_COPY_FOLDERS = ("tar", "bsdtar", "zip", "7z", "cp", "rsync", "cpio", "ditto")


class HistorySecrets:
    def __init__(self, locations: Locations, secrets: LiveSecrets) -> None:
        self._locations = locations
        self._secrets = secrets
        self._repositories: dict[str, GitObjects] = {}

    def requirements(self, segments: Sequence[Segment]) -> Iterator[tuple[Requirement, Segment]]:
        """The segments are those of one call."""
        deadline = time.monotonic() + SEARCH_SECONDS
        calls = [self._git_call(segment) for segment in segments]
        acting = [(call, segment) for call, segment in zip(calls, segments, strict=True) if segment.grade != "look"]
        sources: dict[str, str] | None = None
        for call, segment in zip(calls, segments, strict=True):
            if call and not can_expose(call):
                continue
            if call:
                folders = self._folders_of(call)
            else:
                folders = self._object_stores_read(segment)
            if not folders:
                continue
            if sources is None:
                self._secrets.refresh()
                sources = self._secrets.sources()
            # A loop or a function may run later text first.
            others = [other for other, each in acting if each.span != segment.span]
            try:
                values = self._exposed(folders, call, others, sources, deadline)
            except GitError:
                why = "It prints from git's history, which Sentinel could not finish checking for live secrets."
                yield Requirement("reach", why, segment.span), segment
                continue
            for source in sorted({sources[value] for value in values}):
                yield self._requirement(source, segment), segment

    def _exposed(
        self,
        folders: list[str],
        call: GitCall | None,
        others: list[GitCall | None],
        sources: dict[str, str],
        deadline: float,
    ) -> set[str]:
        if not self._secrets.is_complete:
            raise GitError("The tree's secret files are not all known yet.")
        values: set[str] = set()
        if sources:
            for folder in folders:
                objects = self._objects(folder, sources)
                if objects is None or objects.is_known_to_be_clean():
                    continue
                objects.deadline = deadline
                if call is None or not _is_in_work_tree(call.folder, objects.work_tree):
                    values |= objects.values_anywhere()
                    continue
                refs_may_move = any(_may_move_refs(other, call) for other in others if other)
                values |= Exposure(objects, call, files_may_change=bool(others), refs_may_move=refs_may_move).values()
        return values

    def _objects(self, folder: str, sources: dict[str, str]) -> GitObjects | None:
        top = top_of(Path(folder))
        folders = []
        if top:
            folders = git_folders(top / ".git")
        if not folders:
            return None
        known = self._repositories.get(folders[0])
        if known is None or known.values != sources.keys():
            known = self._repositories[folders[0]] = GitObjects(folders, str(top), frozenset(sources))
        return known

    def _git_call(self, segment: Segment) -> GitCall | None:
        if segment.words[:1] != ("git",):
            return None
        # Of a command that was not understood, only the subcommand is known.
        call = git_call(segment.arguments or (*segment.words[1:2], None), segment.folder or self._locations.cwd)
        call.is_unclear |= bool(re.search(r"\bGIT_(DIR|WORK_TREE|INDEX_FILE|\w*OBJECT|CONFIG|COMMON)", segment.shape))
        return call

    def _folders_of(self, call: GitCall) -> list[str]:
        if call.is_unclear or call.subcommand == "clone" or not os.path.isdir(call.folder):
            return [call.folder, self._locations.root]
        return [call.folder]

    def _object_stores_read(self, segment: Segment) -> list[str]:
        """The working trees whose objects a program other than git is given."""
        copies_folders = bool(segment.words) and segment.words[0] in _COPY_FOLDERS
        trees = []
        for touch in segment.touches:
            if touch.access not in ("read", "search", "name"):
                continue
            inside = re.match(r"(.*?)/\.git(/modules/.+?)?(/(objects|lost-found)(/|$)|$)", touch.path)
            if inside:
                trees.append(inside[1])
            elif copies_folders and os.path.isdir(f"{touch.path}/.git"):
                trees.append(touch.path)
        return list(dict.fromkeys(trees))

    def _requirement(self, source: str, segment: Segment) -> Requirement:
        if source.startswith("$"):
            shown = source
        else:
            shown = self._locations.shown(source)
        why = f"It could reveal a secret from git's history that {shown} still holds."
        rule = Rule("secret", shown, by=shape_key(segment.shape) or "the shell")
        return Requirement("reach", why, segment.span, rule, path=source)


def _is_in_work_tree(folder: str, work_tree: str) -> bool:
    return within(folder, work_tree) and ".git" not in folder.removeprefix(work_tree).split("/")


def _may_move_refs(other: GitCall, analyzer: GitCall) -> bool:
    """Whether `other` can change which old objects the words of `analyzer` name."""
    if other.subcommand in _LEAVE_REFS_ALONE:
        return other.has("-s", "--source")
    if other.subcommand in _ADD_A_COMMIT:
        counts_back = analyzer.has("--skip") or any(
            re.search(r"[~^]|@\{|FETCH_HEAD", word) for word in analyzer.operands
        )
        is_plain = not other.has("--amend") and not any(":" in word for word in other.operands)
        return counts_back or not is_plain or other.operands[:1] in (["drop"], ["pop"], ["apply"])
    is_new_branch = other.subcommand in ("checkout", "switch") and other.has("-b", "-c") and not other.operands
    return not is_new_branch
