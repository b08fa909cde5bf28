"""Says which files of a review deserve care, and why, and which can be folded."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from sentinel_tui.checkpoints.hunk_review import Review
from sentinel_tui.checkpoints.hunks import ChangedFile, Hunk
from sentinel_tui.printable import printable
from sentinel_tui.repo.classify import is_secret_name, why_protected_name
from sentinel_tui.review import care_folding
from sentinel_tui.review.care_check import check_concerns, check_files
from sentinel_tui.review.care_dependencies import dependency_concerns
from sentinel_tui.review.care_gates import gate_concerns, with_blast_radius
from sentinel_tui.review.care_keys import KeyFinder
from sentinel_tui.review.care_tests import concerns_about_tests
from sentinel_tui.review.care_types import Care, Concern, Versions
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.workspace import Workspace

MAX_REASON = 400


class Examiner:
    """Open a screen with `by_name`, and put `in_full` in its place when a thread has worked that out."""

    def __init__(self, workspace: Workspace, until: str | None = None) -> None:
        """`until` is a loop's check."""
        self._workspace = workspace
        self._until = until
        self._locations = locations_of(workspace)
        self._keys = KeyFinder(workspace)

    def by_name(self, review: Review) -> Care:
        """What the paths alone show. It reads no changed file."""
        files = review.files
        found = chain(gate_concerns(files, self._locations).items(), _name_concerns(files))
        return self._care(found, care_folding.by_name(files, self._workspace.root))

    def in_full(self, review: Review) -> Care:
        """Reads every changed text file. Raises HistoryError."""
        versions = [_versions(review, file) for file in review.files]
        named = check_files(self._workspace, self._until)
        found = chain(
            ((each.file.path, concern) for each in versions for concern in self._keys.concerns(each)),
            with_blast_radius(gate_concerns(review.files, self._locations), versions, self._locations).items(),
            ((each.file.path, concern) for each in versions for concern in dependency_concerns(each)),
            concerns_about_tests(versions),
            ((each.file.path, concern) for each in versions for concern in check_concerns(each, named)),
            _name_concerns(review.files),
        )
        folded = care_folding.by_header(versions) | care_folding.by_name(review.files, self._workspace.root)
        return self._care(found, folded)

    def blanked(self, hunk: Hunk) -> Hunk:
        """For showing only: the same lines, with what looks like a key blanked. Revert or commit the original."""
        blanked = self._keys.blanked_lines([line.text for line in hunk.lines])
        if not blanked:
            return hunk
        lines = (line._replace(text=blanked.get(index, line.text)) for index, line in enumerate(hunk.lines))
        return replace(hunk, lines=tuple(lines))

    def _care(self, found: Iterable[tuple[str, Concern]], folded: dict[str, str]) -> Care:
        concerns: dict[str, tuple[Concern, ...]] = defaultdict(tuple)
        for path, concern in found:
            details = tuple(map(self._safe, concern.details))
            concerns[path] += (replace(concern, reason=self._safe(concern.reason), details=details),)
        return Care(dict(concerns), {path: why for path, why in folded.items() if path not in concerns})

    def _safe(self, words: str) -> str:
        """A reason quotes names that the agent chose."""
        words = printable(self._keys.blanked(words), lines=False)
        if len(words) > MAX_REASON:
            return words[: MAX_REASON - 1] + "…"
        return words


def _versions(review: Review, file: ChangedFile) -> Versions:
    if file.binary or file.private:
        return Versions(file, "", "")
    before, after = ((data or b"").decode("utf-8-sig", errors="replace") for data in review.contents(file.path))
    return Versions(file, before.replace("\r\n", "\n"), after.replace("\r\n", "\n"))


def _name_concerns(files: Sequence[ChangedFile]) -> Iterator[tuple[str, Concern]]:
    for file in files:
        if is_secret_name(f"/./{file.path}"):
            yield file.path, Concern("key", "Its name says that it holds secrets")
        elif why := why_protected_name(f"/{file.in_its_tree(file.path)}"):
            yield file.path, Concern("protected", f"It {why}")
        elif care_folding.is_attributes_file(file.path):
            yield file.path, Concern("protected", "It says which files git filters, and which a review folds")
