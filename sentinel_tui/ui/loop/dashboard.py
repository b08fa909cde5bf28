"""The top of the loop screen: the state, the task, a gauge for each limit, and the pace."""

from datetime import datetime
from decimal import Decimal
from textwrap import wrap

from rich.text import Text

from sentinel_tui.journal.gauges import EQUIVALENT, Kind, roughly
from sentinel_tui.journal.meter import charged_and_equivalent
from sentinel_tui.loop.state import State
from sentinel_tui.spend.format import dollars
from sentinel_tui.ui.loop.status import LoopStatus
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.sandbox_text import sandbox_text
from sentinel_tui.ui.spend.limits import bar, share_colour
from sentinel_tui.ui.spend.plan import window_gauges
from sentinel_tui.ui.text import count, line

STATES: dict[State, tuple[str, str]] = {
    "starting": ("○ starting", "muted"),
    "running": ("● running", "primary"),
    "paused": ("◆ paused", "warning"),
    "done": ("✓ ended: done", "success"),
    "failed": ("✗ ended: failed", "error"),
    "budget": ("■ ended at a limit", "warning"),
    "stuck": ("■ ended: stuck", "warning"),
    "needs you": ("■ ended: needs you", "warning"),
    "stopped": ("■ ended: stopped", "warning"),
    "killed": ("✗ killed", "error"),
}
"""Words, and a colour of the palette."""
LIMIT_NAMES: dict[Kind, str] = {
    "dollars": "the budget",
    "tokens": "the token limit",
    "turns": "the last round",
    "time": "the time limit",
    "today": "the day's budget",
}
LABEL_COLUMNS = 8
MAX_TASK = 500
MAX_PAUSE_ROWS = 3
HOUR = 3600


def state_line(progress: LoopStatus, session_id: str, palette: Palette, width: int) -> Text:
    words, colour = STATES[progress.state]
    if progress.is_over:
        rounds = f"after {count(progress.round - 1, 'round')}"
    else:
        rounds = f"round {progress.round:,}"
    text = Text.assemble((words, f"bold {getattr(palette, colour)}"), f"  {rounds}  ")
    if agent := progress.agent:
        text.append(sandbox_text(agent, palette))
        text.append(line(f" · ask: {agent.ask}", palette.muted))
        if agent.scripted:
            model = "scripted model"
        else:
            model = agent.model
        text.append(line("".join(f" · {name}" for name in (agent.agent, model) if name), palette.muted))
    name = line(f"  loop {session_id[:8]}", palette.muted)
    text.truncate(max(width - name.cell_len, len(words) + 1), overflow="ellipsis", pad=True)
    return text + name


def brief(progress: LoopStatus, palette: Palette, width: int) -> Text:
    start = progress.start
    if start:
        task = " ".join(start.task[:MAX_TASK].split())
    else:
        task = ""
    if start and start.until:
        until = line(start.until)
    else:
        until = line("no check" if start else "", palette.muted)
    rows = {"task": line(task, "bold"), "until": until, "run": _whereabouts(progress, palette, width)}
    return Text("\n").join(_labelled(name, row, palette) for name, row in rows.items())


def _whereabouts(progress: LoopStatus, palette: Palette, width: int) -> Text:
    if progress.end:
        return line(f"Ended on {datetime.fromtimestamp(progress.end.at):%b %d at %H:%M}.", palette.muted)
    if progress.is_over:
        return line("Its process is gone, with no summary. Spend and checkpoints are kept.", palette.error)
    if pause := progress.pause:
        again = ""
        if pause.until:
            again = f" Goes on at {datetime.fromtimestamp(pause.until):%H:%M:%S}."
        if progress.is_at_limit:
            again += " Closing this screen ends it."
        words = line(pause.why + again).plain
        rows = wrap(words, max(width - LABEL_COLUMNS, 20), max_lines=MAX_PAUSE_ROWS, placeholder="…")
        return Text(f"\n{' ' * LABEL_COLUMNS}".join(rows), palette.warning)
    if progress.start:
        process = f"process {progress.start.pid}"
    else:
        process = "a process of its own"
    return line(f"In {process}. It goes on when you close this screen.", palette.muted)


def gauges(progress: LoopStatus, palette: Palette, width: int) -> Text:
    shown = [limit for limit in progress.limits() if limit.kind != "today" or limit.most]
    figures = max(len(limit.words) for limit in shown)
    bar_width = max(width - LABEL_COLUMNS - figures - 1, 0)
    rows = []
    for limit in shown:
        if limit.share is None:
            gauge = Text("no price" if limit.most else "no limit", palette.muted)
        else:
            gauge = bar(limit.share, bar_width, palette)
        figure = Text(limit.words.ljust(figures), share_colour(limit.share, palette, palette.foreground))
        if limit.kind == "turns":
            name = "rounds"
        else:
            name = limit.kind
        rows.append(_labelled(name, figure + " " + gauge, palette))
    for window in window_gauges(progress.meter, palette, width - LABEL_COLUMNS):
        rows.append(_labelled("plan", window, palette))
    return Text("\n").join(rows)


def pace(progress: LoopStatus, palette: Palette) -> Text:
    rates, parts = progress.rates(), []
    if "dollars" in rates:
        parts.append(f"{dollars(Decimal(rates['dollars'] * HOUR))} an hour")
    elif "tokens" in rates:
        parts.append(f"{count(round(rates['tokens'] * HOUR), 'token')} an hour")
    if progress.state == "running" and (ahead := progress.next_limit()):
        parts.append(f"{LIMIT_NAMES[ahead[1]]} in about {roughly(ahead[0])}")
    if progress.meter.is_equivalent:
        parts.append(f"$ is the {EQUIVALENT}")
    elif progress.meter.equivalent_cost:
        parts.append(f"spent {charged_and_equivalent(progress.meter)}")
    if parts:
        return _labelled("pace", line(" · ".join(parts)), palette)
    return _labelled("pace", line("not known yet", palette.muted), palette)


def inbox_line(progress: LoopStatus, palette: Palette, key: str) -> Text:
    if not progress.inbox:
        return Text()
    first = next(iter(progress.inbox.values()))
    lead = f"◆ {count(len(progress.inbox), 'question')} in the inbox: press {key}  "
    return Text.assemble((lead, f"bold {palette.warning}"), line(first.subject[:MAX_TASK]))


def _labelled(name: str, text: Text, palette: Palette) -> Text:
    return Text.assemble((name.ljust(LABEL_COLUMNS), palette.muted), text)
