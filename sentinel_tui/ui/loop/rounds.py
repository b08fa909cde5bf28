"""Each round's check, cost and checkpoint. Only the rows in sight are drawn."""

from collections.abc import Sequence

from rich.text import Text

from sentinel_tui.journal.events import LoopEnded, RoundEnded
from sentinel_tui.journal.gauges import roughly
from sentinel_tui.loop.prompts import as_of_now
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.spend.limits import cost_cell
from sentinel_tui.ui.text import count, line, prose


def round_rows(rounds: Sequence[RoundEnded], chosen: int | None, palette: Palette, width: int, height: int) -> Text:
    """Newest first."""
    if not rounds:
        return Text("None has ended yet.", palette.muted)
    if chosen is None:
        top = len(rounds) - 1
    else:
        top = min(len(rounds) - 1, max(chosen + height // 2, height - 1))
    digits, rows = len(str(rounds[-1].round)), []
    for index in range(top, max(top - height, -1), -1):
        row = Text("▸" if index == chosen else " ").append(_row(rounds[index], digits, palette))
        row.truncate(width, overflow="ellipsis", pad=True)
        if index == chosen:
            row.stylize(f"bold on {palette.panel}")
        rows.append(row)
    return Text("\n").join(rows)


def round_page(ended: RoundEnded, palette: Palette) -> Text:
    parts = [_check(ended, palette) + " " + _work(ended, palette)]
    if ended.checkpoint:
        parts.append(line(f"The tree as it was: sentinel checkpoint restore {ended.checkpoint[:7]}", palette.muted))
    if ended.passed is not None:
        output = ended.check_output.replace("\r\n", "\n").strip("\n")
        if output:
            parts.append(prose(output))
        else:
            parts.append(line("The check printed nothing.", palette.muted))
    return Text("\n").join(parts)


def summary_page(ended: LoopEnded, waiting: int) -> Text:
    """A command gets a row to itself, so that it can be selected whole."""
    headline, rows = as_of_now(ended, waiting)
    lines = [headline]
    for row in rows:
        if row.kind == "fact":
            lines.append(f"{row.label}: {row.text}")
        else:
            lines.append(f"{row.label}:\n  {row.text}")
    return prose("\n".join(lines))


def _row(ended: RoundEnded, digits: int, palette: Palette) -> Text:
    figures = f"{cost_cell(ended.cost):<8}{roughly(ended.seconds):>6}  "
    number = (f"{ended.round:>{digits}} ", palette.muted)
    return Text.assemble(number, _check(ended, palette), " ", figures, _work(ended, palette))


def _check(ended: RoundEnded, palette: Palette) -> Text:
    if ended.passed is None:
        return Text.assemble(("· no check", palette.muted))
    if ended.passed:
        return Text.assemble(("✓ passed  ", palette.success))
    return Text.assemble(("✗ failed  ", palette.error))


def _work(ended: RoundEnded, palette: Palette) -> Text:
    text = Text()
    if ended.checkpoint:
        text.append(line(f"◇ {ended.checkpoint[:7]} ", palette.muted)).append(count(ended.files, "file"))
    else:
        text.append("no change", palette.muted)
    if ended.refusals:
        text.append(f" · {ended.refusals:,} refused", palette.warning)
    return text
