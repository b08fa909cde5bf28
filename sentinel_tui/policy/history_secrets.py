"""Asks about a command that could print a live secret from git's history, where no file name gives it away."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from sentinel_tui.policy.git_call import GitCall, can_expose, git_call
from sentinel_tui.policy.git_in_code import git_calls_in
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.git import GitError, git_folders, top_of
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.types import Segment

# These are imported late, since most commands print nothing from history.
if TYPE_CHECKING:
    from sentinel_tui.repo.git_objects import GitObjects
    from sentinel_tui.repo.live_secrets import LiveSecrets

SEARCH_SECONDS = 4.0
_LEAVE_REFS_ALONE = ("add", "stage", "rm", "mv", "restore", "apply", "push", "clean")
_ADD_A_COMMIT = ("commit", "stash", "fetch")
_OBJECT_STORE = lazy(r"(.*?)/\.git(/modules/.+?)?(/(objects|lost-found)(/|$)|$)")
_COPY_FOLDERS = ("tar", "bsdtar", "zip", "7z", "cp", "rsync", "cpio", "ditto")


class _Reader(Struct):
    """One way in which a segment reads git's objects."""

    segment: Segment
    folders: list[str]
    call: GitCall | None
    """None for a program other than git, which may read any object."""
    is_in_code: bool = False
    """The call was found in the segment's code, so what runs before it is not known."""


class HistorySecrets:
    """Finds the parts of a command that read git's objects, and checks those objects for the secrets in use now."""

    def __init__(self, locations: Locations, environment: Mapping[str, str]) -> None:
        self._locations = locations
        self._environment = environment
        self._repositories: dict[str, GitObjects] = {}

    @cached_property
    def _secrets(self) -> "LiveSecrets":
        from sentinel_tui.repo.live_secrets import LiveSecrets

        return LiveSecrets(self._environment, self._locations.root, self._locations.home)

    def requirements(
        self, segments: Sequence[Segment], profile: SandboxProfile | None
    ) -> Iterator[tuple[Requirement, Segment]]:
        """The segments are those of one call. Notes in the profile which secrets a yes or a rule lets it read."""
        readers = list(self._readers(segments, is_sealed=bool(profile and profile.is_sealed)))
        if not readers:
            return
        deadline = time.monotonic() + SEARCH_SECONDS
        self._secrets.refresh()
        sources = self._secrets.sources()
        for reader in readers:
            segment = reader.segment
            try:
                values = self._exposed(reader, segments, sources, deadline)
            except GitError:
                why = "It prints from git's history, which Sentinel could not finish checking for live secrets."
                yield Requirement("reach", why, segment.span), segment
                continue
            for source in sorted({sources[value] for value in values}):
                if profile:
                    profile.revealed_in_history.add(source)
                yield self._requirement(source, segment), segment

    def _readers(self, segments: Sequence[Segment], *, is_sealed: bool) -> Iterator[_Reader]:
        """The sandbox hides those objects from sealed code, so its text need not be searched."""
        for segment in segments:
            call = self._git_call(segment)
            # git itself can be given an object's file, as `git hash-object -w` can.
            if call is None or any("/objects/" in touch.path for touch in segment.touches):
                folders = self._object_stores_read(segment)
                if folders:
                    yield _Reader(segment, folders, None)
            if call and can_expose(call):
                yield _Reader(segment, self._folders_of(call), call)
            if not is_sealed and segment.grade not in ("look", "edit"):
                yield from self._readers_in_code(segment, segments)

    def _readers_in_code(self, segment: Segment, segments: Sequence[Segment]) -> Iterator[_Reader]:
        is_git_itself = segment.words[:1] == ("git",)
        if not segment.words:
            # A git command that was not understood also has a segment that holds the whole command's text.
            is_git_itself = any(each.span == segment.span and each.words[:1] == ("git",) for each in segments)
        folder = segment.folder or self._locations.cwd
        for call in git_calls_in(segment, folder, is_git_itself=is_git_itself):
            if can_expose(call):
                yield _Reader(segment, [call.folder, self._locations.root], call, is_in_code=True)

    def _exposed(
        self, reader: _Reader, segments: Sequence[Segment], sources: dict[str, str], deadline: float
    ) -> set[str]:
        if not self._secrets.is_complete:
            raise GitError("The tree's secret files are not all known yet.")
        values: set[str] = set()
        if not sources:
            return values
        for folder in dict.fromkeys(reader.folders):
            objects = self._objects(folder, sources)
            if objects is not None and not objects.is_known_to_be_clean():
                objects.deadline = deadline
                values |= self._exposed_in(objects, reader, segments)
        return values

    def _exposed_in(self, objects: "GitObjects", reader: _Reader, segments: Sequence[Segment]) -> set[str]:
        from sentinel_tui.policy.git_exposure import Exposure

        call = reader.call
        if call is None or not _is_in_work_tree(call.folder, objects.work_tree):
            return objects.values_anywhere()
        if reader.is_in_code:
            return Exposure(objects, call, files_may_change=True, refs_may_move=True).values()
        # A loop or a function may run later text first.
        others = [
            self._git_call(each) for each in segments if each.grade != "look" and each.span != reader.segment.span
        ]
        refs_may_move = any(_may_move_refs(other, call) for other in others if other)
        return Exposure(objects, call, files_may_change=bool(others), refs_may_move=refs_may_move).values()

    def _objects(self, folder: str, sources: dict[str, str]) -> "GitObjects | None":
        from sentinel_tui.repo.git_objects import GitObjects

        top = top_of(Path(folder))
        if top is None:
            return None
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
        if "GIT_" in segment.shape and re.search(
            r"\bGIT_(DIR|WORK_TREE|INDEX_FILE|\w*OBJECT|CONFIG|COMMON)", segment.shape
        ):
            call.is_unclear = True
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
            if "/.git" in touch.path and (inside := _OBJECT_STORE.match(touch.path)):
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


def _may_move_refs(other: GitCall, reader: GitCall) -> bool:
    """Whether `other` can change which old objects the words of `reader` name."""
    if other.subcommand in _LEAVE_REFS_ALONE:
        return other.has("-s", "--source")
    if other.subcommand in _ADD_A_COMMIT:
        counts_back = reader.has("--skip") or any(re.search(r"[~^]|@\{|FETCH_HEAD", word) for word in reader.operands)
        is_plain = not other.has("--amend") and not any(":" in word for word in other.operands)
        return counts_back or not is_plain or other.operands[:1] in (["drop"], ["pop"], ["apply"])
    is_new_branch = other.subcommand in ("checkout", "switch") and other.has("-b", "-c") and not other.operands
    return not is_new_branch
