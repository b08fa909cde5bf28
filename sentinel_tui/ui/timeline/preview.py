"""Works out what to show for the chosen rows: what they changed, or what going back would change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import PurePosixPath
from typing import Literal

from rich.text import Text

from sentinel_tui.checkpoints.records import Plan, Prefer
from sentinel_tui.checkpoints.trees import within
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.text import changed, count, line, prose
from sentinel_tui.ui.timeline.rows import TimelineRow

Mode = Literal["diff", "undo", "restore", "redo"]
MAX_NAMED = 8
MAX_LATER = 3
PREFERENCES = {
    "keep": "Files in conflict stay as they are now.",
    "undo": "Files in conflict go back to their earlier version, without the later changes.",
}


@dataclass(frozen=True)
class Preview:
    """What the right-hand pane shows, with the plan that confirming would apply."""

    words: Sequence[Text]
    diff: str = ""
    plan: Plan | None = None

    @property
    def can_apply(self) -> bool:
        return bool(self.plan and not self.plan.is_empty and not self.plan.conflicts)


async def work_out(
    timeline: Timeline,
    mode: Mode,
    rows: Sequence[TimelineRow],
    prefer: Prefer | None,
    palette: Palette,
    key: Callable[[str], str],
) -> Preview:
    """`rows` are newest first, and `key` names an action's key. Raises HistoryError."""
    if len(rows) > 1:
        # A range that merely crosses a turn's heading does not take in the steps beyond its end.
        rows = [row for row in rows[:-1] if row.kind != "turn"] + [rows[-1]]
    paths = None
    if all(row.kind == "file" for row in rows):
        paths = _paths(rows)
    if mode == "diff":
        return await _changes(timeline, rows, palette)
    if mode == "redo":
        plan = await timeline.plan_redo(prefer)
    elif mode == "restore":
        plan = await timeline.plan_restore(rows[-1].last.id, paths, prefer)
    elif not paths and any(row.kind == "file" for row in rows):
        return Preview(
            [Text(f"Mark only files, or only turns and steps. {key('files(False)')} folds a list of files away.")]
        )
    elif ids := list(dict.fromkeys(each.id for row in rows for each in row.standing)):
        plan = await timeline.plan_undo(ids, paths, prefer)
    elif any(row.is_undone for row in rows):
        return Preview([Text("This is already undone. To bring it back, undo the undo above it.")])
    else:
        return Preview([Text("Nothing to undo: the history starts here.")])
    if plan.conflicts:
        diff, can_force = await _both_sides(timeline, plan, rows[-1].last.id)
    else:
        diff, can_force = (plan.diff, False)
    return Preview(_plan_words(plan, prefer, palette, key, can_force=can_force), diff, plan)


def settled_preview(plan: Plan, palette: Palette, key: Callable[[str], str]) -> Preview:
    words = [Text(f"The conflicts are as you settled them. {key('settle')} changes that.", palette.warning)]
    return Preview(words + _plan_words(plan, None, palette, key, can_force=False), plan.diff, plan)


async def _both_sides(timeline: Timeline, plan: Plan, restored: str) -> tuple[str, bool]:
    """For the files in conflict: the latest of the later changes, then what going back would do, if it can."""
    paths, undone = [conflict.path for conflict in plan.conflicts], plan.note.undoes
    log = await timeline.checkpoints()
    since = dropwhile(lambda each: each.id not in undone, log)
    later = [each for each in since if each.id not in undone and any(within(c.path, paths) for c in each.changes)]
    parts = []
    if len(later) > MAX_LATER:
        parts.append(f"Not shown: {count(len(later) - MAX_LATER, 'older change')}\n")
    for each in later[-MAX_LATER:]:
        title = line(f"The later change: {each.id[:7]} {each.note.label}").plain
        parts.append(f"{title}\n{await timeline.diff(each.id, None, paths)}")
    if undone:
        forced = await timeline.plan_undo(undone, paths, "undo")
    else:
        forced = await timeline.plan_restore(restored, paths)
    if forced.diff:
        parts.append(f"What the undo wants:\n{forced.diff}")
    return "\n".join(parts), not (forced.conflicts or forced.is_empty)


def _paths(rows: Sequence[TimelineRow]) -> list[str]:
    return sorted({change.path for row in rows for change in row.changes})


async def _changes(timeline: Timeline, rows: Sequence[TimelineRow], palette: Palette) -> Preview:
    checkpoints = sorted((each for row in reversed(rows) for each in row.checkpoints), key=lambda each: each.at)
    oldest, newest = checkpoints[0], checkpoints[-1]
    changes = [change for row in rows for change in row.changes]
    words = _lasting([text for row in rows for each in row.checkpoints for text in each.note.lasting], palette)
    if any(row.kind != "file" for row in rows):
        summaries = [text for row in reversed(rows) for each in row.checkpoints for text in each.summary]
        words += _summary(summaries, palette)
    if not changes:
        return Preview([*words, Text("No file changed.")])
    # A turn, a file or a step's background writes leave out some of what changed between its ends.
    paths = None
    if any(row.kind != "checkpoint" or row.last.note.is_background for row in rows):
        paths = _paths(rows)
    diff = await timeline.diff(oldest.id, newest.id, paths)
    if oldest is newest:
        title = f"{oldest.id[:7]} {oldest.note.label}"
    else:
        title = f"{oldest.id[:7]} to {newest.id[:7]}"
    if diff:
        note = ""
    else:
        note = "These changes cancel out."
    return Preview([line(title, palette.muted), *words, Text(note)], diff)


def _summary(lines: Sequence[str], palette: Palette) -> list[Text]:
    """What changed beside the files, such as git's branches."""
    distinct = list(dict.fromkeys(lines))
    words = [prose(text, palette.accent) for text in distinct[:MAX_NAMED]]
    if len(distinct) > MAX_NAMED:
        words.append(Text(f"and {count(len(distinct) - MAX_NAMED, 'more change')}", palette.muted))
    return words


def _lasting(effects: Sequence[str], palette: Palette) -> list[Text]:
    return [prose(f"No undo takes this back: {effect}", palette.warning) for effect in dict.fromkeys(effects)]


def _plan_words(
    plan: Plan, prefer: Prefer | None, palette: Palette, key: Callable[[str], str], *, can_force: bool
) -> list[Text]:
    words = _lasting(plan.lasting, palette) + [prose(doubt, palette.warning) for doubt in plan.doubts]
    if plan.conflicts:
        words.append(Text("This conflicts with later changes. Nothing has changed.", f"bold {palette.error}"))
        if not prefer:
            keeps = "keep the later edits to these files, and undo the rest"
            if all(PurePosixPath(conflict.path).name == ".git" for conflict in plan.conflicts):
                keeps = "leave git as it is, and undo only the changes to files"
            choices = {
                key("prefer('keep')"): keeps,
                **({key("prefer('undo')"): "take the earlier version of these files"} if can_force else {}),
                **({key("settle"): "choose hunk by hunk, or in your editor"} if can_force else {}),
                key("dismiss"): "cancel",
            }
            words += [
                Text.assemble((f"  {name:<4} ", f"bold {palette.warning}"), does) for name, does in choices.items()
            ]
        return words + [prose(f"{conflict.path}: {conflict.why}", palette.error) for conflict in plan.conflicts]
    if prefer:
        words.append(Text(PREFERENCES[prefer], palette.warning))
    if plan.is_empty:
        return [*words, Text("This would change nothing.")]
    words.append(line(plan.note.label, "bold") + Text("  ") + changed(plan.changes, palette))
    words += _summary(plan.summary, palette)
    if len(plan.changes) > 1:
        words += [
            Text.assemble((f"{each.status:<8}", palette.muted), changed([each], palette))
            for each in plan.changes[:MAX_NAMED]
        ]
    if (more := len(plan.changes) - MAX_NAMED) > 0:
        words.append(Text(f"and {count(more, 'more file')}", palette.muted))
    return [*words, Text()]
