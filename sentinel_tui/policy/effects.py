"""Turns a tool call's effects into segments, so that commands and other tools are judged by the same rules."""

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
        if name in names:
            spelled += "/" + name
        else:
            spelled += "/" + next(same, name)
    return spelled


def _of_tool(effect: Effect, cwd: str, locations: Locations) -> Segment:
    assert not isinstance(effect, Exec)
    if not isinstance(effect, Read | Write):
        if effect.target:
            words: tuple[str, ...] = (effect.name, effect.target)
            why = f"It reaches {effect.target}."
            if effect.name == "Skill":
                why = f"It loads the skill {effect.target}, and any hooks of that skill run outside the sandbox."
        else:
            words = (effect.name,)
            why = "It is a tool whose effects Sentinel cannot see."
        return Segment(_NO_SPAN, "reach", "tool:" + " ".join(map(quoted, words)), why, words=words)
    if effect.path[:2] in ("~", "~/"):
        path = locations.home + effect.path[1:]
    else:
        path = effect.path
    if "\0" in path:
        raise ValueError("the path holds a NUL character")
    if isinstance(effect, Write):
        if effect.deletes:
            touches = Files().touches(path or ".", cwd, "delete")
        else:
            touches = Files().touches(path or ".", cwd, "write")
        return Segment(_NO_SPAN, "edit", "", "", tuple(touches))
    if effect.recursive:
        search = Search(ignored=False, include=tuple(effect.only.split()))
        touches = Files().touches(path or ".", cwd, "search", search)
    else:
        touches = Files().touches(path or ".", cwd, "read")
    return Segment(_NO_SPAN, "look", "the read tool", "", tuple(touches))
