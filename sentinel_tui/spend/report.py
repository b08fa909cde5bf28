"""What was spent, grouped for `sentinel spend` and its screen."""

import os
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

from msgspec import Struct

from sentinel_tui.journal.store import Journal
from sentinel_tui.spend.daily_backup import carry_over
from sentinel_tui.spend.store import SUMS, Totals
from sentinel_tui.workspace.workspace import Workspace

GROUPS = {"day": "day", "repository": "coalesce(root, x'')", "session": "session", "model": "model"}
"""Each with its column in the journal."""


class Row(Struct, frozen=True):
    name: str
    title: str
    """A session's first prompt."""
    totals: Totals


class Report(Struct, frozen=True):
    by: str
    rows: list[Row]
    total: Totals


def read_report(journal_file: Path, by: str, days: int | None = None) -> Report:
    """Days come newest first, and all else dearest first. Opens its own connection, so any thread may call it."""
    if days:
        since = date.today() - timedelta(min(days - 1, 100_000))
    else:
        since = date.min
    with closing(Journal(journal_file)) as journal:
        carry_over(journal.spend)
        journal.spend.settle_orphans()
        found = journal.spend.run(
            f"SELECT {GROUPS[by]}, coalesce(title, ''), {SUMS} FROM days LEFT JOIN sessions ON id = session"
            " WHERE day >= ? AND requests > 0 GROUP BY 1",
            (since.isoformat(),),
        )
    parts: dict[tuple[str, str], list[list[int]]] = {}
    for key, title, *sums in found:
        name = key
        if by == "repository":
            name = _repository(key)
        parts.setdefault((name, title if by == "session" else ""), []).append(sums)
    rows = [Row(*key, _added(sums)) for key, sums in parts.items()]
    rows.sort(
        key=lambda row: row.name if by == "day" else (row.totals.known_cost, row.totals.usage.total), reverse=True
    )
    return Report(by, rows, _added([sums for _, _, *sums in found]))


def _added(parts: list[list[int]]) -> Totals:
    if parts:
        return Totals.of([sum(column) for column in zip(*parts, strict=True)])
    return Totals()


def _repository(root: bytes) -> str:
    """Worktrees count with their main tree."""
    if not root:
        return "(from a replaced journal)"
    tree = Path(os.fsdecode(root))
    found = Workspace.find(tree, {})
    return os.fsencode(found.repository if found.root == tree else tree).decode(errors="replace")
