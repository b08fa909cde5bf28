"""The timeline's rows, with a cursor and a marked range."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.journal.turn_costs import TurnCosts
from sentinel_tui.policy.calls import MAIN, PERSON
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.spend.limits import cost_cell
from sentinel_tui.ui.text import line
from sentinel_tui.ui.timeline.rows import (
    TimelineRow,
    history_rows,
    opening_row,
    struck,
    turn_of,
    turn_title,
    what_changed,
)
from sentinel_tui.ui.widgets.cursor_list import CursorList

WHO_COLUMNS, COST_COLUMNS, TIME_COLUMNS = 9, 8, 6
FEWEST_CHANGES_COLUMNS = 16
COST_FROM_COLUMNS, TIME_FROM_COLUMNS = 66, 80


class TimelineList(CursorList, can_focus=True):
    """The list of turns, steps and files, from which the person picks one or a range."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", id="timeline_up"),
        Binding("down", "move(1)", id="timeline_down"),
        Binding("shift+up", "leap(-1)", id="timeline_leap_up"),
        Binding("shift+down", "leap(1)", id="timeline_leap_down"),
        Binding("home", "end(-1)", id="timeline_top"),
        Binding("end", "end(1)", id="timeline_bottom"),
        Binding("right", "files(True)", id="timeline_show_files"),
        Binding("left", "files(False)", id="timeline_hide_files"),
        Binding("space", "mark", id="timeline_mark"),
    ]

    def __init__(self, session: str, moved: Callable[[], None]) -> None:
        super().__init__(self._columns, moved)
        self.session = session
        self.accounts: dict[str, TurnCosts] = {}
        self.rows: list[TimelineRow] = []
        self.mark: int | None = None
        self._checkpoints: Sequence[Checkpoint] = ()
        self._opened: set[object] = set()

    @property
    def span(self) -> range:
        if self.mark is None:
            other_end = self.cursor
        else:
            other_end = self.mark
        first, last = sorted((self.cursor, other_end))
        return range(first, last + 1)

    @property
    def selection(self) -> list[TimelineRow]:
        return self.rows[self.span.start : self.span.stop]

    def fill(self, checkpoints: Sequence[Checkpoint]) -> None:
        """The cursor and the mark stay on their rows. At first the cursor is on `opening_row`."""
        before, self._checkpoints = self.rows, checkpoints
        self.rows = history_rows(checkpoints, self._opened)
        if before:
            positions = {row.key: index for index, row in enumerate(self.rows)}
            was, self.cursor = self.cursor, positions.get(before[self.cursor].key, 0)
            if self.mark is not None:
                self.mark = positions.get(before[self.mark].key)
            if self.scroll_y:
                self.scroll_to(y=self.scroll_y + self.cursor - was, animate=False)
        else:
            self.cursor = opening_row(self.rows)
        self.set_length(len(self.rows))

    def action_end(self, direction: int) -> None:
        self.action_move(direction * len(self.rows))

    def action_leap(self, direction: int) -> None:
        if direction > 0:
            end = len(self.rows)
        else:
            end = -1
        ahead = range(self.cursor + direction, end, direction)
        self.action_move(next((index for index in ahead if self.rows[index].kind == "turn"), self.cursor) - self.cursor)

    def action_files(self, wanted: bool) -> None:
        if not self.rows:
            return
        while not wanted and self.rows[self.cursor].kind == "file":
            self.cursor -= 1
        if wanted:
            self._opened.add(self.rows[self.cursor].key)
        else:
            self._opened.discard(self.rows[self.cursor].key)
        self.fill(self._checkpoints)
        self.moved()

    def action_mark(self) -> None:
        if self.rows:
            if self.mark is None:
                self.mark = self.cursor
            else:
                self.mark = None
            self.refresh()
            self.moved()

    def _columns(self, index: int, width: int) -> Text:
        palette, row = palette_of(self), self.rows[index]
        changes_columns = max(width // 4, FEWEST_CHANGES_COLUMNS)
        cells = [
            (line(self._who(row), palette.muted), WHO_COLUMNS + 3 * (width >= TIME_FROM_COLUMNS)),
            (what_changed(row, palette, changes_columns), changes_columns),
        ]
        if width >= COST_FROM_COLUMNS:
            cells.append((line(self._cost(row).rjust(COST_COLUMNS), palette.muted), COST_COLUMNS))
        if width >= TIME_FROM_COLUMNS:
            cells.append((line(_when(row).rjust(TIME_COLUMNS), palette.muted), TIME_COLUMNS))
        cells.insert(0, (struck(self._what(row), row, palette), width - sum(cell_width + 1 for _, cell_width in cells)))
        for text, cell_width in cells:
            text.truncate(max(cell_width, 1), overflow="ellipsis", pad=True)
        return Text(" ").join(text for text, _ in cells)

    def _what(self, row: TimelineRow) -> Text:
        note = row.last.note
        if row.kind == "file":
            return line(f"    {row.changes[-1].status} {row.path}")
        if row.kind == "turn":
            prompt = (account := self.accounts.get(note.session)) and account.prompts.get(note.turn)
            return turn_title(note.turn, prompt.text if prompt else "")
        if note.kind == "start":
            if row.changes:
                return line("Changes between sessions")
            return line("The history starts here")
        if row.is_persons or note.who == PERSON:
            sign = ""
        elif note.kind == "step":
            sign = "  ◇ "
        else:
            sign = "↶ "
        return line(sign + " ".join((note.label or note.kind).split()))

    def _who(self, row: TimelineRow) -> str:
        note = row.last.note
        if row.kind == "turn":
            if note.session == self.session:
                return ""
            return note.session
        if row.kind == "file" or not (row.changes or row.changes_git):
            return ""
        if note.kind != "step":
            return "you"
        account = self.accounts.get(note.session)
        if note.who == MAIN:
            return "agent"
        if account:
            return account.roles.get(note.who, note.who)
        return note.who

    def _cost(self, row: TimelineRow) -> str:
        note = row.last.note
        if row.kind == "file" or turn_of(row.last) is None or not (account := self.accounts.get(note.session)):
            return ""
        if row.kind == "turn":
            cost = account.turn_cost(note.turn)
        else:
            cost = account.step_cost(note.turn, row.since, row.last.at)
        return cost_cell(cost)


def _when(row: TimelineRow) -> str:
    moment = datetime.fromtimestamp(row.last.at)
    if row.kind == "file":
        return ""
    if moment.date() == date.today():
        return f"{moment:%H:%M}"
    return f"{moment:%b %d}"
