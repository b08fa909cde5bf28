"""Draws the overview's rows, their heading, and the details of the chosen one."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from rich.text import Text

from sentinel_tui.journal.gauges import token_words
from sentinel_tui.overview.sizes import DiffSize
from sentinel_tui.overview.status import Check, State
from sentinel_tui.overview.survey import Row
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.spend.limits import cost_cell, cost_text
from sentinel_tui.ui.text import count, line

STATES: dict[State, tuple[str, str]] = {
    "waiting": ("◆ needs you", "warning"),
    "working": ("● working", "primary"),
    "ready": ("○ ready", "success"),
    "paused": ("◆ paused", "warning"),
    "closed": ("■ closed", "muted"),
    "killed": ("✗ killed", "error"),
    "done": ("✓ done", "success"),
    "failed": ("✗ failed", "error"),
    "budget": ("■ at a limit", "warning"),
    "stuck": ("■ stuck", "warning"),
    "stopped": ("■ stopped", "muted"),
}
"""Words, and a colour of the palette."""
CHECKS: dict[Check, tuple[str, str]] = {
    "none": ("–", "muted"),  # noqa: RUF001
    "not run": ("not run", "muted"),
    "passed": ("✓ passed", "success"),
    "failed": ("✗ failed", "error"),
}
STATE_COLUMNS, DIFF_COLUMNS, CHECK_COLUMNS, SPEND_COLUMNS, TREE_COLUMNS = 12, 13, 8, 8, 24
WIDE = 106
"""From this width on, a row also names its tree."""


def state_text(state: State, palette: Palette) -> Text:
    words, colour = STATES[state]
    return Text(words, f"bold {getattr(palette, colour)}")


def totals(rows: Sequence[Row], palette: Palette) -> Text:
    states = Counter(row.status.state for row in rows)
    parts = [Text(count(len(rows), "session"), palette.muted)]
    if states["working"]:
        parts.append(Text(f"{states['working']} working", palette.primary))
    if waiting := sum(bool(row.status.waits_for) for row in rows):
        parts.append(Text(f"{waiting} waiting", palette.warning))
    return Text(" · ", palette.muted).join(parts)


def heading(palette: Palette, width: int) -> Text:
    text = _columns(width, *map(Text, ("state", "task", "tree", "diff", "check", "spend")))
    text.stylize(palette.muted)
    return text


def row_text(row: Row, size: Text, palette: Palette, width: int) -> Text:
    check, colour = CHECKS[row.status.check]
    return _columns(
        width,
        state_text(row.status.state, palette),
        _task(row, palette, _task_columns(width)),
        line(row.record.root.name, palette.muted),
        size,
        Text(check, getattr(palette, colour)),
        Text(cost_cell(row.meter.cost)),
    )


def size_text(size: DiffSize | None, palette: Palette) -> Text:
    if size is None:
        return Text("unknown", palette.muted)
    if not size.files:
        return Text("none", palette.muted)
    if not (size.added or size.removed):
        return Text(count(size.files, "file"))
    return Text.assemble((f"+{size.added}", palette.success), " ", (f"-{size.removed}", palette.error))


def details(row: Row, size: DiffSize | None, tab: int | None, home: Path, palette: Palette) -> Text:
    """`tab` is the number of the tab that runs it, if one of this terminal does."""
    record, status = row.record, row.status
    facts = [
        f"{status.kind} {record.id}",
        record.options.agent or "",
        f"{datetime.fromtimestamp(record.started):%b %d %H:%M}",
    ]
    if tab:
        facts.append(f"in tab {tab}")
    elif status.is_open:
        facts.append("in another process")
    tree = record.root
    if tree.is_relative_to(home):
        tree = "~" / tree.relative_to(home)
    figures = [cost_text(row.meter, palette), Text(token_words(row.meter))]
    if size and size.files:
        figures.append(Text(f"{count(size.files, 'file')} changed"))
    if record.options.until:
        figures.append(line(f"until {record.options.until}"))
    lines = [
        line(record.title, "bold"),
        line(" · ".join(filter(None, facts)), palette.muted),
        line(str(tree), palette.muted),
        Text(" · ").join(figures),
        line(status.waits_for, palette.warning),
    ]
    return Text("\n").join(lines)


def _task(row: Row, palette: Palette, width: int) -> Text:
    task = line(row.record.title)
    if row.status.is_loop:
        task = Text.assemble(("loop ", palette.accent), task)
    if row.status.waits_for:
        task.truncate(max(width // 2, width - len(row.status.waits_for) - 1), overflow="ellipsis")
        task = Text.assemble(task, " ", line(row.status.waits_for, palette.warning))
    return task


def _task_columns(width: int) -> int:
    others = [STATE_COLUMNS, DIFF_COLUMNS, CHECK_COLUMNS, SPEND_COLUMNS]
    if width >= WIDE:
        others.append(TREE_COLUMNS)
    return max(width - sum(others) - len(others), 8)


def _columns(width: int, state: Text, task: Text, tree: Text, diff: Text, check: Text, spend: Text) -> Text:
    cells = [(state, STATE_COLUMNS), (task, _task_columns(width))]
    if width >= WIDE:
        cells.append((tree, TREE_COLUMNS))
    cells += [(diff, DIFF_COLUMNS), (check, CHECK_COLUMNS), (spend, SPEND_COLUMNS)]
    row = Text()
    for cell, columns in cells:
        fitted = cell.copy()
        fitted.truncate(columns, overflow="ellipsis", pad=True)
        row.append(fitted).append(" ")
    return row[:-1]
