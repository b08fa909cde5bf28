"""`sentinel sessions --status`: the overview as text or JSON."""

import json
from contextlib import closing

from sentinel_tui.cli.common import say
from sentinel_tui.overview.sizes import DiffSize, DiffSizes
from sentinel_tui.overview.survey import Row, Survey
from sentinel_tui.spend.format import dollars
from sentinel_tui.workspace.workspace import Workspace

COLUMNS = "{:<8}  {:<7}  {:<7}  {:<14}  {:<7}  {:<8}  {}"


def print_status(workspace: Workspace, words: str, *, as_json: bool) -> int:
    """Returns how many sessions it printed."""
    with closing(Survey(workspace)) as survey:
        rows = survey.read(words)
    if rows and not as_json:
        print(COLUMNS.format("ID", "KIND", "STATE", "DIFF", "CHECK", "SPEND", "TASK"))
    with closing(DiffSizes(workspace)) as sizes:
        for row in rows:
            size = sizes.of(row.record)
            if as_json:
                print(json.dumps(_fields(row, size)))
            else:
                _print_row(row, size, workspace)
    return len(rows)


def _print_row(row: Row, size: DiffSize | None, workspace: Workspace) -> None:
    record, status = row.record, row.status
    diff = "unknown" if size is None else f"+{size.added} -{size.removed}"
    spend = "no price" if row.meter.cost is None else dollars(row.meter.cost)
    lines = [COLUMNS.format(record.id, status.kind, status.state, diff, status.check, spend, record.title)]
    if record.root != workspace.root:
        lines.append(f"{'':<10}in {record.root}")
    if status.waits_for:
        lines.append(f"{'':<10}waits: {status.waits_for}")
    for line in lines:
        say(line)


def _fields(row: Row, size: DiffSize | None) -> dict[str, object]:
    record, status = row.record, row.status
    return {
        "id": record.id,
        "kind": status.kind,
        "agent": record.options.agent,
        "task": record.title,
        "tree": str(record.root),
        "state": status.state,
        "open": status.is_open,
        "waits_for": status.waits_for,
        "diff": None if size is None else size._asdict(),
        "check": status.check,
        "cost": None if row.meter.cost is None else str(row.meter.cost),
        "tokens": row.meter.usage.total,
    }
