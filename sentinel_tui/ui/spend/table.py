"""A spend report as a table with a bar chart, for the terminal and for the app."""

from decimal import Decimal

from rich.cells import cell_len

from sentinel_tui.printable import printable
from sentinel_tui.spend.format import dollars
from sentinel_tui.spend.report import Report, Row
from sentinel_tui.spend.store import Totals

NOTHING = "No spend is recorded."
_HEADINGS = ("cost", "requests", "input", "output", "cache read", "cache write")
_EIGHTHS = " ▏▎▍▌▋▊▉"
_NARROWEST_NAME, _NARROWEST_BAR = 10, 8


def cost_words(totals: Totals) -> str:
    if totals.unpriced == totals.requests:
        return "unknown"
    words = dollars(totals.known_cost)
    if totals.equivalent_cost and totals.charged_cost:
        words = f"{dollars(totals.charged_cost)} + {dollars(totals.equivalent_cost)}*"
    elif totals.equivalent_cost:
        words += "*"
    if totals.estimated:
        words = f"~{words}"
    if totals.unpriced:
        words += " + unknown"
    return words


def bar(amount: Decimal, largest: Decimal, width: int) -> str:
    if amount:
        eighths = max(round(amount / largest * width * 8), 1)
    else:
        eighths = 0
    whole, part = divmod(eighths, 8)
    return ("█" * whole + _EIGHTHS[part]).rstrip()


def table(report: Report, width: int, most_rows: int) -> list[tuple[str, str]]:
    """A heading, the rows and the total, each as safe text and its bar. Columns that do not fit are left out."""
    rows = [*report.rows[:most_rows], Row("total", "", report.total)]
    columns = [_padded(cells) for cells in zip(_HEADINGS, *(_figures(row.totals) for row in rows), strict=True)]
    names = [report.by, *(printable(f"{row.name} {row.title}".strip(), lines=False) for row in rows)]
    wanted = min(max(map(cell_len, names)), max(width // 3, _NARROWEST_NAME))
    while len(columns) > 1 and wanted + sum(len(column[0]) for column in columns) + _NARROWEST_BAR > width:
        columns.pop()
    names = [_fitted(name, wanted, keep_end=report.by == "repository") for name in names]
    texts = ["".join(cells) + "  " for cells in zip(names, *columns, strict=True)]
    costs = [row.totals.known_cost for row in rows[:-1]]
    bar_width, largest = min(max(width - cell_len(texts[0]), 1), 40), max(costs, default=Decimal(0))
    return list(zip(texts, ["", *(bar(cost, largest, bar_width) for cost in costs), ""], strict=True))


def footnotes(report: Report, most_rows: int) -> list[str]:
    total, hidden = report.total, len(report.rows) - most_rows
    notes = {
        f"The total includes {hidden:,} more, which --json and --csv list.": hidden > 0,
        f"~ includes estimates for requests that were cut short or not reported: {total.estimated:,}.": total.estimated,
        "* is the API equivalent of what a subscription paid for, and no charge.": total.equivalent_cost,
        f"Requests with no known price: {total.unpriced:,}.": total.unpriced,
    }
    return [note for note, applies in notes.items() if applies]


def _figures(totals: Totals) -> tuple[str, ...]:
    usage = totals.usage
    counts = (totals.requests, usage.input, usage.output, usage.cache_read, usage.cache_write + usage.cache_write_1h)
    return cost_words(totals), *(f"{count:,}" for count in counts)


def _padded(cells: tuple[str, ...]) -> list[str]:
    width = max(map(len, cells)) + 2
    return [cell.rjust(width) for cell in cells]


def _fitted(name: str, width: int, *, keep_end: bool) -> str:
    if cell_len(name) > width:
        if keep_end:
            name = name[-width:]
        else:
            name = name[:width]
        while cell_len(name) >= width:
            if keep_end:
                name = name[1:]
            else:
                name = name[:-1]
        if keep_end:
            name = f"…{name}"
        else:
            name = f"{name}…"
    return name + " " * (width - cell_len(name))
