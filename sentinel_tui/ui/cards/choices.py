"""Lays out a card's choices: in a table by how long they last, in a list for a question, or else in few rows."""

from collections.abc import Collection, Iterable

from msgspec import structs
from rich.style import Style
from rich.text import Text

from sentinel_tui.cards.widening import FOR_GOOD
from sentinel_tui.journal.cards import EXPLAIN, PICKED, REJECT, Card, Choice
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.text import line

THIS_TIME, NOW, LASTING = "this time", "this session", "for good"
HEADING_COLUMNS = 14
KEY_COLUMNS = 4
GAP = "   "
TICKED, UNTICKED = "[x] ", "[ ] "
NARROWEST_TABLE = 66
TABLE_FROM_ROWS = 20
BESIDE_A_FOLDER = 52
"""The columns of a row that are not the folder's name."""
LASTING_VALUES = (*FOR_GOOD, "narrow", "wide", "contained")
FOLDER_VALUES = ("folder", "folder for good", "named folder", "named folder for good")
COLUMNS = {**dict.fromkeys(FOLDER_VALUES, 1), "tree": 2, "tree for good": 2, "wide": 1, "contained": 1}
MAX_IN_SIGHT = 4
MORE = Choice("m", "more", "more…")
"""It answers nothing, and brings the card's other choices into sight."""


def abridged(card: Card) -> Card:
    """The card as it is first shown: its first two choices and the ways to say no, with the rest behind `MORE`."""
    if len(card.choices) <= MAX_IN_SIGHT or card.kind in ("question", "plan"):
        return card
    refusals = [each for each in card.choices if each.key in (REJECT.key, EXPLAIN.key)]
    kept = list(dict.fromkeys([*refusals, *card.choices]))[:MAX_IN_SIGHT]
    return structs.replace(card, choices=(*(each for each in card.choices if each in kept), MORE))


def is_tickable(card: Card, choice: Choice) -> bool:
    """Whether it is one of several options that can be chosen together."""
    return PICKED in card.choices and choice != PICKED and not choice.takes_text


class Choices:
    """The layout of one card's choices at one size."""

    def __init__(self, card: Card, palette: Palette, width: int, rows: int) -> None:
        self._card, self._palette, self._width = card, palette, width
        is_graded = any(each.value in COLUMNS or each.lasts == "ledger" for each in card.choices)
        self.is_graded = is_graded and card.kind != "question" and width >= NARROWEST_TABLE
        # Where rows are scarce, only choices that differ in width as well as in time are worth a table's.
        has_widths = any(each.value in ("tree", "narrow", "wide") for each in card.choices)
        self.is_table = self.is_graded and (has_widths or rows >= TABLE_FROM_ROWS)
        self._is_list = card.kind == "question" and len(card.choices) <= rows // 2

    def cut_short(self) -> list[Choice]:
        """The choices whose labels do not fit, which the card must spell out elsewhere."""
        return [each for each in self._card.choices if line(self._label(each)).cell_len > self._columns_for(each)]

    def draw(self, *, armed: bool, ticked: Collection[Choice] = ()) -> Text:
        items = {each: self._item(each, armed=armed, is_ticked=each in ticked) for each in self._card.choices}
        if self.is_table:
            return self._table(items)
        if self._is_list:
            return Text("\n").join(items.values())
        return Text("\n").join(_flowed(items.values(), self._width))

    def _label(self, choice: Choice) -> str:
        if self.is_table:
            return choice.short_label or choice.label
        return choice.label

    def _columns_for(self, choice: Choice) -> int:
        if self.is_table and choice.value in FOLDER_VALUES:
            return self._width - BESIDE_A_FOLDER
        if is_tickable(self._card, choice):
            return self._width - KEY_COLUMNS - len(TICKED)
        return self._width - KEY_COLUMNS

    def _item(self, choice: Choice, *, armed: bool, is_ticked: bool) -> Text:
        palette = self._palette
        label_style, key_style = palette.muted, palette.muted
        if armed:
            label_style, key_style = "", f"bold reverse {palette.warning}"
        label = line(self._label(choice), label_style)
        label.truncate(max(self._columns_for(choice), 1), overflow="ellipsis")
        key = line(f" {choice.key} ", key_style)
        box = Text()
        if is_ticked:
            box = Text(TICKED, f"bold {palette.success}")
        elif is_tickable(self._card, choice):
            box = Text(UNTICKED, palette.muted)
        item = Text.assemble(key, " ", box, label)
        item.stylize(Style(meta={"choice": choice.key}))
        return item

    def _table(self, items: dict[Choice, Text]) -> Text:
        cells = {(_group(each), COLUMNS.get(each.value, 0)): item for each, item in items.items() if _group(each)}
        widths: dict[int, int] = {}
        for (_, column), item in cells.items():
            widths[column] = max(widths.get(column, 0), item.cell_len)
        rows = []
        for group in (THIS_TIME, NOW, LASTING):
            row = [cells.get((group, column), Text()) for column in sorted(widths)]
            if any(row):
                for column, cell in zip(sorted(widths), row, strict=True):
                    cell.pad_right(widths[column] - cell.cell_len)
                rows.append(Text.assemble((group.ljust(HEADING_COLUMNS), self._palette.muted), Text(GAP).join(row)))
        others = (item for each, item in items.items() if not _group(each))
        for number, flowed in enumerate(_flowed(others, self._width - HEADING_COLUMNS)):
            if number:
                heading = ""
            else:
                heading = "or"
            rows.append(Text.assemble((heading.ljust(HEADING_COLUMNS), self._palette.muted), flowed))
        return Text("\n").join(rows)


def _group(choice: Choice) -> str:
    """How long a yes lasts, or '' for any other choice."""
    if choice.value in LASTING_VALUES:
        return LASTING
    if choice.lasts == "session":
        return NOW
    if choice.value == "once":
        return THIS_TIME
    return ""


def _flowed(items: Iterable[Text], width: int) -> list[Text]:
    rows: list[Text] = []
    for item in items:
        if rows and rows[-1].cell_len + len(GAP) + item.cell_len <= width:
            rows[-1] = Text(GAP).join([rows[-1], item])
        else:
            rows.append(item)
    return rows
