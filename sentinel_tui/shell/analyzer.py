"""Turns a command's text into segments, which the monitor then judges. Nothing is run.

Theory of operation:

1. `parser.py` parses the text into a tree. It raises Unreadable for anything in doubt.
2. `walker.py` follows the tree's control flow, and tracks the folder and the variables.
3. For each simple command, `expansion.py` expands the words, and `grader.py` grades the call from its program's table.
4. Opaque text and scripts are then searched for hidden deletes (`destroy_search.py`).

Text that is not understood gives an opaque segment, which is asked about. It is also cut into fragments, and each is
walked alone, so that bad syntax cannot hide a destroy, a secret or a denied command.
"""

import sys
from collections.abc import Callable
from functools import partial

from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.fragments import NOT_TEXT, read_fragments
from sentinel_tui.shell.grader import Grader, ManifestUse, OpaqueCall
from sentinel_tui.shell.lexer import MAX_NESTING
from sentinel_tui.shell.manifests import Manifests
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.scripts import Scripts
from sentinel_tui.shell.state import ShellState
from sentinel_tui.shell.syntax import TooLarge, Unreadable
from sentinel_tui.shell.types import Segment, Span
from sentinel_tui.shell.values import UNKNOWN
from sentinel_tui.shell.walker import Walker

MAX_COMMAND = 1_000_000
MAX_DOUBTS = 50
"""Segments that say that the whole command is opaque. Each holds its whole text, so more would only cost time."""
_FRAMES_FOR_A_LEVEL = 30


class Analyzer:
    """Analyzes the commands of one working tree."""

    def __init__(self, locations: Locations, catalog: ProgramCatalog, is_secret: Callable[[str], bool]) -> None:
        self._locations = locations
        self._catalog = catalog
        self._is_secret = is_secret
        self._built_in_only = Analyzer(locations, catalog.floor, is_secret) if catalog.floor else None
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000 + MAX_NESTING * _FRAMES_FOR_A_LEVEL))

    def read(self, command: str, cwd: str) -> list[Segment]:
        """The command's segments. `cwd` has its links resolved. Raises TooLarge past a limit."""
        segments = self._read(command, cwd)
        if self._built_in_only is None:
            return segments
        # No addition to a built-in table hides destruction: not a `when`, a flag's role or a new subcommand.
        destroying = {each.span for each in segments if each.grade == "destroy"}
        barred = {each.span for each in segments if each.off_limits}
        return segments + [
            each
            for each in self._built_in_only.read(command, cwd)
            if (each.grade == "destroy" and each.span not in destroying)
            or (each.off_limits and each.span not in barred)
        ]

    def _read(self, command: str, cwd: str) -> list[Segment]:
        if len(command) > MAX_COMMAND // 4 and len(command.encode(errors="replace")) > MAX_COMMAND:
            raise TooLarge("it is longer than 1 MB")
        scripts = Scripts(self._locations, self._is_secret)
        new_walker = partial(Walker, locations=self._locations, catalog=self._catalog, scripts=scripts)
        walker = new_walker(command)
        grader, whole = walker.grader, (0, len(command))
        try:
            if "\0" in command or (not command.isascii() and NOT_TEXT.search(command)):
                raise Unreadable("it holds a NUL character or bytes that are not text")
            walker.read(command, ShellState((cwd,), {}))
        except Unreadable as error:
            walker.give_up(whole, error)
        except RecursionError:
            raise TooLarge(f"it nests more than {MAX_NESTING} levels deep") from None
        if grader.files.rewritten:
            for segment in list(grader.segments):
                if segment.definition and not grader.files.rewritten.isdisjoint(segment.definition.files):
                    grader.give_up(segment.span, "It runs a script that the same command writes.")
                    runner = ""
                    if segment.words:
                        runner = segment.words[0]
                    grader.opaque_calls.append(
                        OpaqueCall(segment.span, command, cwd, [runner], UNKNOWN, runs_text=True)
                    )
        self._attach_manifests(grader.manifest_uses, grader, scripts)
        segments = _without_excess_doubts(grader.segments, command)
        if (
            walker.is_lost
            or grader.opaque_calls
            or any(_has_script(each) for each in segments if each.definition or each.lifecycle)
        ):
            segments += self._hidden_segments(walker, new_walker, scripts, cwd)
        return segments

    def _hidden_segments(
        self, walker: Walker, new_walker: Callable[[str], Walker], scripts: Scripts, cwd: str
    ) -> list[Segment]:
        """What stands inside opaque text and scripts, or in text that was not understood."""
        # Most commands have none of these, and start sooner without the search.
        from sentinel_tui.shell.destroy_search import DestroySearch
        from sentinel_tui.shell.inline_code import INTERPRETER

        grader = walker.grader
        command = grader.command
        whole = (0, len(command))
        search = DestroySearch(self._locations, self._catalog, new_walker)
        segments = list(search.segments(walker))
        self._attach_manifests(search.manifest_uses, grader, scripts)
        if walker.is_lost:
            # Text that is not understood must not hide what would be refused, or asked about every time, alone.
            pieces = new_walker(command)
            read_fragments(pieces, {command: None, **walker.unread}, cwd)
            segments += map(_only_what_it_touches, pieces.grader.segments)
            segments += search.segments(pieces)
            is_unparsed = whole in walker.lost and INTERPRETER.search(command)
            if is_unparsed and (why := search.in_code(command, cwd)):
                segments.append(Segment(whole, "destroy", command, why))
        return segments

    def _attach_manifests(self, uses: list[ManifestUse], grader: Grader, scripts: Scripts) -> None:
        """Gives each segment the manifests that it runs. In `bundle exec rspec`, `rspec` gets the Gemfile."""
        if not uses:
            return
        manifests = Manifests(self._locations, scripts, grader.command, grader.files.rewritten)
        asked: dict[Span, list[Segment]] = {}
        for segment in grader.segments:
            if segment.grade in ("run", "reach", "opaque"):
                asked.setdefault(segment.span, []).append(segment)
        for use in dict.fromkeys(uses):
            found = manifests.definition(use.kind, use.cwd, list(use.arguments))
            for segment in asked.get(use.span, ()):
                segment.lifecycle = manifests.hooks(use.kind, use.cwd) or segment.lifecycle
                if found.text:
                    if segment.manifest:
                        segment.manifest = segment.manifest.joined(found)
                    else:
                        segment.manifest = found
                if not grader.files.rewritten.isdisjoint(found.files):
                    segment.manifest_writer = grader.command


def _has_script(segment: Segment) -> bool:
    return any(each is not None and each.sources for each in (segment.definition, segment.lifecycle))


def _without_excess_doubts(segments: list[Segment], command: str) -> list[Segment]:
    """Keeps the first MAX_DOUBTS of the segments that only say that the whole command is opaque."""
    if len(segments) <= MAX_DOUBTS:
        return list(segments)
    kept, doubts = [], 0
    for segment in segments:
        if segment.shape is command and segment.grade == "opaque" and not segment.words:
            doubts += 1
            if doubts > MAX_DOUBTS:
                continue
        kept.append(segment)
    return kept


def _only_what_it_touches(piece: Segment) -> Segment:
    if piece.grade == "destroy":
        return piece
    return Segment(piece.span, "look", "", "", piece.touches, piece.words, off_limits=piece.off_limits)
