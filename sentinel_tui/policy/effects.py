"""Every kind of effect as segments, so that one set of rules judges them all."""

import os
from collections.abc import Sequence

from msgspec import structs

from sentinel_tui.policy.calls import Effect, Exec, Read, Write
from sentinel_tui.repo.paths import Locations, folded
from sentinel_tui.shell.analyzer import Analyzer
from sentinel_tui.shell.files import Files
from sentinel_tui.shell.segment_builder import quoted
from sentinel_tui.shell.types import Search, Segment

_NO_SPAN = (0, 0)


def segments_of(effect: Effect, cwd: str, analyzer: Analyzer, locations: Locations) -> Sequence[Segment]:
    if isinstance(effect, Exec):
        segments = analyzer.read(effect.command, cwd)
    else:
        segments = [_of_tool(effect, cwd, locations)]
    if locations.folds_case:
        for segment in segments:
            segment.touches = tuple(
                each if each.access == "variable" else structs.replace(each, path=true_case(each.path))
                for each in segment.touches
            )
    return segments


def true_case(path: str) -> str:
    """The path as its folders spell it, for a file system that finds a name in any case or Unicode form."""
    spelled = ""
    for name in path.split("/")[1:]:
        try:
            names = os.listdir(spelled or "/")
        except OSError:
            names = []
        same = (each for each in names if folded(each) == folded(name))
        spelled += "/" + (name if name in names else next(same, name))
    return spelled


def _of_tool(effect: Effect, cwd: str, locations: Locations) -> Segment:
    assert not isinstance(effect, Exec)
    if not isinstance(effect, Read | Write):
        words = (effect.name, effect.target) if effect.target else (effect.name,)
        why = f"It reaches {effect.target}." if effect.target else "It is a tool whose effects Sentinel cannot see."
        return Segment(_NO_SPAN, "reach", "tool:" + " ".join(map(quoted, words)), why, words=words)
    path = locations.home + effect.path[1:] if effect.path[:2] in ("~", "~/") else effect.path
    if "\0" in path:
        raise ValueError("the path holds a NUL character")
    if isinstance(effect, Write):
        touches = Files().touches(path or ".", cwd, "delete" if effect.deletes else "write")
        return Segment(_NO_SPAN, "edit", "", "", tuple(touches))
    search = Search(ignored=False, include=tuple(effect.only.split())) if effect.recursive else None
    touches = Files().touches(path or ".", cwd, "search" if search else "read", search)
    return Segment(_NO_SPAN, "look", "the read tool", "", tuple(touches))
