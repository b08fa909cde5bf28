"""What was spent, grouped for `sentinel spend` and its screen."""

from collections.abc import Callable
from datetime import date, timedelta

from msgspec import Struct

from sentinel_tui.spend.daily_backup import restore_backups
from sentinel_tui.spend.store import SUMS, SpendStore, Totals

GROUPS = {"day": "day", "repository": "coalesce(root, x'')", "session": "session", "model": "model"}
"""Each way to group, with its column in the journal."""
MAX_DAYS = 100_000


class Row(Struct, frozen=True):
    """One day, repository, session or model."""

    name: str
    title: str
    """A session's first prompt."""
    totals: Totals


class Report(Struct, frozen=True):
    """Days come newest first, and all other rows dearest first."""

    by: str
    rows: list[Row]
    total: Totals


def build_report(store: SpendStore, by: str, days: int | None, repository_of: Callable[[bytes], str]) -> Report:
    """`repository_of` names the repository of a session's root, as that is stored."""
    since = date.min
    if days:
        since = date.today() - timedelta(min(days - 1, MAX_DAYS))
    restore_backups(store)
    store.charge_orphans()
    found = store.run(
        f"SELECT {GROUPS[by]}, coalesce(title, ''), {SUMS} FROM days LEFT JOIN sessions ON id = session"
        " WHERE day >= ? AND requests > 0 GROUP BY 1",
        (since.isoformat(),),
    )
    groups: dict[tuple[str, str], list[list[int]]] = {}
    for name, title, *sums in found:
        if by == "repository":
            name = repository_of(name)
        if by != "session":
            title = ""
        groups.setdefault((name, title), []).append(sums)
    rows = [Row(name, title, _added(sums)) for (name, title), sums in groups.items()]
    if by == "day":
        rows.sort(key=lambda row: row.name, reverse=True)
    else:
        rows.sort(key=lambda row: (row.totals.known_cost, row.totals.usage.total), reverse=True)
    return Report(by, rows, _added([sums for _, _, *sums in found]))


def _added(rows: list[list[int]]) -> Totals:
    if rows:
        return Totals.of([sum(column) for column in zip(*rows, strict=True)])
    return Totals()
