"""Which deletions are asked about at the level `irreversible`: those of work that is not the session's own.

Where a command's text does not say what it deletes, it runs, and the after-check finds out.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from sentinel_tui.clipping import name_some
from sentinel_tui.policy.path_rules import CHANGES
from sentinel_tui.policy.searches import TooManyFiles, Walks
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.build_output import is_by_product, is_compiled, is_object_file, kind_in_place, not_built
from sentinel_tui.repo.git_index import is_tracked
from sentinel_tui.repo.gitignore import any_file_in, is_ignored
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.shell.roles.call import BULK_DELETE
from sentinel_tui.shell.types import Segment, Touch

_ONLY_OUTPUT = "It removes only build output."
_ONLY_OWN = "It removes only what this session made."
_ONLY_OWN_IGNORED = "It removes only ignored files that this session made."
_STAYS_INSIDE = "It names nobody else's work, and what it removes is checked."
MAX_FILES = 5_000
MAX_NAMED = 5
_REMOVERS = ("rm", "rmdir", "unlink", "rimraf", "find")
_OF_FILES = (BULK_DELETE, "It deletes a folder and all that is in it.")
_OF_DATA = lazy(r"(?i)\b(data|database|drops?)\b")


class Removals:
    """For one verdict."""

    def __init__(self, locations: Locations, walks: Walks) -> None:
        self._locations = locations
        self._walks = walks
        self._work: dict[Touch, list[str]] = {}

    def work_in(self, segment: Segment) -> list[str]:
        """The absolute paths in the tree that the segment would discard, apart from build output."""
        touches = (*_discarding(segment), *_overwriting(segment))
        return [path for touch in touches for path in self.work_at(touch)]

    def output_in(self, segments: Sequence[Segment]) -> set[str]:
        """The paths of which the segments change nothing, other than by removing build output."""
        removed = {each for segment in segments for each in _discarding(segment) if each.access == "delete"}
        output = {each for each in removed if not self.work_at(each)}
        changes = {each for segment in segments for each in segment.touches if each.access in CHANGES}
        return {each.path for each in output} - {each.path for each in changes - output}

    def work_at(self, touch: Touch) -> list[str]:
        """A folder stands for all in it where it holds dependencies or a repository, or cannot be listed whole."""
        if touch not in self._work:
            try:
                self._work[touch] = self._find_work(touch)
            except (TooManyFiles, OSError):
                self._work[touch] = [touch.path]
        return self._work[touch]

    def _discard(self, segment: Segment, segments: Sequence[Segment], own: Collection[str]) -> Requirement | None:
        """The question for a segment that removes others' work. A file that git holds may go if it is named alone."""
        others = [path for path in self.work_in(segment) if path not in own]
        if others and _is_transfer(segment):
            kept = _carried_over(segment, segments)
            others = [path for path in others if path not in kept]
        if others and segment.grade != "destroy":
            others = self._uncommitted(others)
        if not others:
            return None
        names = name_some([self._locations.shown(path) for path in others], MAX_NAMED)
        why = f"It discards {names}, which this session did not make."
        return Requirement("destroy", why, segment.span, kind="discard", definition=segment.definition)

    def questions(self, segments: Sequence[Segment], own: Collection[str]) -> dict[Requirement, Segment]:
        return {found: segment for segment in segments if (found := self._discard(segment, segments, own))}

    def needless(
        self,
        wanted: Mapping[Requirement, Segment],
        segments: Sequence[Segment],
        own: Collection[str],
        is_offline: Callable[[Segment], bool],
    ) -> dict[Requirement, str]:
        """The requirements that `questions` replaces, each with the reason. `is_offline` can reach no host."""
        reasons = {}
        for requirement, segment in wanted.items():
            if requirement.kind == "other" and requirement.grade == "destroy" and requirement.why == segment.why:
                if _only_removes_files(segment) or (is_offline(segment) and _stays_inside(segment, segments)):
                    reasons[requirement] = _STAYS_INSIDE
            elif requirement.access == "delete" and (requirement.kind == "scope" or _is_gated_file(requirement)):
                touches = [each for each in _discarding(segment) if within(requirement.path, each.path)]
                if touches and not any(map(self.work_at, touches)):
                    reasons[requirement] = _ONLY_OUTPUT
                elif (
                    touches and requirement.kind == "scope" and all(self._is_own_ignored(each, own) for each in touches)
                ):
                    reasons[requirement] = _ONLY_OWN_IGNORED
        return reasons

    def _is_own_ignored(self, touch: Touch, own: Collection[str]) -> bool:
        path = touch.path
        if self._is_tracked(path) or not all(each in own for each in self.work_at(touch)):
            return False
        if _is_folder(path):
            path = any_file_in(path)
        return is_ignored(path, self._locations.root, self._locations.home)

    def of_own_files(self, wanted: Mapping[Requirement, Segment], own: Collection[str]) -> dict[Requirement, str]:
        """The Write scope that is not needed to remove the session's own untracked files, with the reason."""
        reasons = {}
        for requirement, segment in wanted.items():
            if requirement.kind == "scope" and requirement.access == "delete":
                touches = [each for each in _discarding(segment) if each.path == requirement.path]
                work = [path for touch in touches for path in self.work_at(touch)]
                if work and all(path in own and not self._is_tracked(path) for path in work):
                    reasons[requirement] = _ONLY_OWN
        return reasons

    def _find_work(self, touch: Touch) -> list[str]:
        path = touch.path
        if not within(path, self._locations.root) or not os.path.lexists(path):
            return []
        if not _is_folder(path):
            files = [path]
        elif touch.search:
            files = self._walks.files(path, touch.search)
        else:
            return self._work_beneath(path)
        return [file for file in files if not self._is_output(file)]

    def _work_beneath(self, top: str) -> list[str]:
        work: list[str] = []
        pending = [top]
        while pending:
            folder = pending.pop()
            kind = self._kind(folder)
            if kind == "built":
                continue
            if kind == "dependencies" or os.path.basename(folder) == ".git":
                work.append(folder)
                continue
            if kind == "ambiguous":
                files = [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]
                files = not_built(files)
            else:
                paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
                pending += filter(_is_folder, paths)
                files = [path for path in paths if not _is_folder(path)]
            if len(work) + len(files) > MAX_FILES:
                return [top]
            work += [file for file in files if not self._is_output(file)]
        return work

    def _kind(self, folder: str) -> str:
        """A name that people use too, such as `build`, counts only where git ignores the folder."""
        root = self._locations.root
        if folder == root or self._is_tracked(folder):
            return "data"
        kind = kind_in_place(folder, root, self._locations.home)
        if kind == "ambiguous" and not is_ignored(any_file_in(folder), root, self._locations.home):
            return "data"
        return kind

    def _is_output(self, file: str) -> bool:
        if self._is_tracked(file):
            return False
        kind = self._kind(os.path.dirname(file))
        if kind == "built" or (kind == "ambiguous" and not not_built([file])):
            return True
        if is_object_file(file) or file == f"{self._locations.root}/.git/index.lock":
            return True
        is_product = is_compiled(file) or is_by_product(os.path.basename(file))
        return is_product and is_ignored(file, self._locations.root, self._locations.home)

    def _is_tracked(self, path: str) -> bool:
        return is_tracked(path, self._locations.root)

    def _uncommitted(self, paths: list[str]) -> list[str]:
        # Few commands delete a file, and the others start sooner without these.
        from sentinel_tui.checkpoints.git_content import files_in, ids_on_disk
        from sentinel_tui.checkpoints.git_repository import GitRepository

        root = self._locations.root
        if not any(map(self._is_tracked, paths)):
            return paths
        committed = files_in(GitRepository.at(Path(root, ".git")), "HEAD")
        return [path for path in paths if committed.get(os.path.relpath(path, root)) not in ids_on_disk(Path(path))]


def _only_removes_files(segment: Segment) -> bool:
    """Whether it is a program that does nothing else, whatever the sandbox lets the rest of the command do."""
    return bool(segment.words) and segment.words[0] in _REMOVERS and not segment.reaches


def _stays_inside(destroy: Segment, segments: Sequence[Segment]) -> bool:
    """Whether a destroy names nothing beyond the files that the after-check sees go. A database's rows are beyond."""
    parts = [each for each in segments if each.span == destroy.span]
    if any(each.reaches or each.ports or each.lasting or each.words[:1] == ("git",) for each in parts):
        return False
    if not destroy.words:  # It was found in a script, or in opaque text.
        is_fed_by_find = destroy.definition is None and any(each.words[:1] == ("find",) for each in segments)
        return destroy.why.endswith(_OF_FILES) and not (is_fed_by_find and not destroy.inner_deletions)
    return not _OF_DATA.search(destroy.why)


def _discarding(segment: Segment) -> Iterator[Touch]:
    """A move keeps what it deletes, and `local_git.py` judges what git discards."""
    if segment.words[:1] in (("mv",), ("git",)):
        return
    yield from segment.inner_deletions
    for touch in segment.touches:
        if touch.access == "delete" or (touch.access in ("write", "name") and segment.grade == "destroy"):
            yield touch


def _is_transfer(segment: Segment) -> bool:
    return segment.words[:1] in (("cp",), ("mv",)) or segment.words[:2] == ("git", "mv")


def _overwriting(segment: Segment) -> Iterator[Touch]:
    """The files that it empties, or puts another file in the place of. Any other write is an edit."""
    is_replacing = _is_transfer(segment) and {"-n", "--no-clobber"}.isdisjoint(segment.words)
    is_truncating = segment.words[:1] == ("truncate",)
    for touch in segment.touches:
        is_overwritten = touch.empties or (touch.access == "write" and (is_replacing or is_truncating))
        if is_overwritten and os.path.isfile(touch.path) and os.path.getsize(touch.path):
            yield touch


def _carried_over(transfer: Segment, segments: Sequence[Segment]) -> set[str]:
    """The files that the command has moved away already, or made the source from, as in `sort a > b && mv b a`."""
    earlier = list(takewhile(lambda each: each is not transfer, segments))
    sources = _paths([transfer], "read")
    making = {each.span for each in earlier if sources & _paths([each], "write")}
    inputs = _paths((each for each in earlier if each.span in making), "read", "name")
    return inputs | _paths(filter(_is_transfer, earlier), "delete")


def _paths(segments: Iterable[Segment], *accesses: str) -> set[str]:
    return {touch.path for segment in segments for touch in segment.touches if touch.access in accesses}


def _is_gated_file(requirement: Requirement) -> bool:
    """A build may copy one into its output. A gate for a path that is not there is left as it is."""
    return requirement.kind == "gate" and os.path.lexists(requirement.path)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
