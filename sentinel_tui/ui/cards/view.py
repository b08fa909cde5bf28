"""Draws a card. Which key may answer it, and when, is in answering.py."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Literal

from rich.console import Console
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from sentinel_tui.cards.facts import GRADE_WORDS, facts_of, remembered_by_key
from sentinel_tui.journal.cards import Card, Choice
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.ui.cards.choices import Choices, abridged
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.text import code, count, line, prose
from sentinel_tui.ui.widgets.scroller import Pager

Stance = Literal["aside", "arming", "armed", "writing"]
STANCE_WORDS: dict[Stance, str] = {
    "aside": "keys go to your message: Tab to answer",
    "arming": "keys arm in a moment",
    "armed": "ready: press a key",
    "writing": "type below: Enter sends, Esc goes back",
}
FRAME_ROWS = 3
"""The border, and the gap above the choices."""
FRAME_COLUMNS = 4
LABEL_COLUMNS = 9
MAX_ROWS_ABOVE_THE_GRADE = 5
MAX_QUEUED = 2
DIFF_HEADER = re.compile(r"(?m)^(diff --git .*)(?:\nindex .*)?\n--- .*\n\+\+\+ .*")
"""Its first line says it all, and a card has few rows."""


class CardView(Vertical):
    """The card in front: its scrolling body, its choices, and the cards that wait behind it."""

    class Clicked(Message):
        """The card was clicked."""

        def __init__(self, card: Card | None, key: str) -> None:
            """`key` is empty unless the button went down and up on one choice of the armed card."""
            super().__init__()
            self.card, self.key = card, key

    def __init__(self, asker: Callable[[str], str]) -> None:
        """`asker` describes a principal."""
        super().__init__()
        self._asker = asker
        self.card: Card | None = None
        self.body = Pager()
        self.body.MORE = "↓ more below: scroll with ↓ or {page}"
        self.choices = Static(id="choices")
        self.queue = Static(id="queue")
        self.display = False
        self._pressed = ""
        self._drawn: tuple[Card, Palette, int, bool] | None = None

    def compose(self) -> ComposeResult:
        yield self.body
        yield self.choices
        yield self.queue

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if self.has_class("armed") and event.button == 1:
            self._pressed = event.style.meta.get("choice", "")
        else:
            self._pressed = ""

    def on_click(self, event: events.Click) -> None:
        pressed, self._pressed = self._pressed, ""
        is_aimed = event.chain == 1 and event.style.meta.get("choice") == pressed
        self.post_message(self.Clicked(self.card, pressed if is_aimed else ""))

    def show(
        self,
        card: Card | None,
        stance: Stance,
        waiting: int,
        width: int,
        rows: int,
        behind: Sequence[Card] = (),
        *,
        shows_all: bool = False,
        ticked: Collection[Choice] = (),
    ) -> None:
        """Fits within `width` and `rows`: the choices get their room first, and the rest scrolls."""
        if card is not self.card or stance != "armed":
            self._pressed = ""
        self.card, self.display = card, card is not None
        if card is None:
            return
        if not shows_all:
            card = abridged(card)
        palette = palette_of(self)
        width -= FRAME_COLUMNS
        layout = Choices(card, palette, width, rows)
        if self._drawn != (card, palette, width, layout.is_table):
            self._drawn = card, palette, width, layout.is_table
            self.body.show(_body(card, self._asker(card.principal), layout, palette, self.app.console, width))
        choices = layout.draw(armed=stance == "armed", ticked=ticked)
        self.choices.update(choices)
        queued = _queue(behind, self._asker, palette, width)
        self.queue.update(Text("\n").join(queued))
        self.queue.display = bool(queued)
        self.body.most_rows = max(rows - FRAME_ROWS - len(choices.split()) - len(queued), 2)
        self.body.refresh(layout=True)
        queue = ""
        if waiting > 1:
            queue = f"1 of {waiting} waiting · "
        self.border_title = Content(line(queue + card.title).plain)
        self.border_subtitle = Content(STANCE_WORDS[stance])
        self.set_class(stance == "armed", "armed")
        self.set_class(card.grade == "destroy", "destroys")


def _queue(cards: Sequence[Card], asker: Callable[[str], str], palette: Palette, width: int) -> list[Text]:
    rows = []
    for number, card in enumerate(cards[:MAX_QUEUED], 2):
        if card.principal in (MAIN, ""):
            who = ""
        else:
            who = f" · {asker(card.principal)}"
        if number > MAX_QUEUED and cards[MAX_QUEUED:]:
            more = f" (+{len(cards) - MAX_QUEUED} more)"
        else:
            more = ""
        subject = " ".join(card.subject[:width].split())
        row = line(f"waiting {number}: {GRADE_WORDS.get(card.grade, card.kind)} · {subject}{who}", palette.muted)
        row.truncate(max(width - len(more), 1), overflow="ellipsis")
        rows.append(row + line(more, palette.muted))
    return rows


def _body(card: Card, asker: str, choices: Choices, palette: Palette, console: Console, width: int) -> Text:
    if card.kind == "plan":
        return _plan(card, palette, width)
    subject = code(card.subject, card.language, palette, card.marks)
    styles = {"kind": "bold", "asked by": palette.accent}
    facts = [(label, fact, styles.get(label, "")) for label, fact in facts_of(card, asker)]
    later = [(f"key {key}", f"remembers {rule}", "") for key, rule in remembered_by_key(card)]
    later += [(f"key {each.key}", each.label, "") for each in choices.cut_short()]
    rows = sum(len(each) // max(width, 1) + 1 for each in subject.plain.split("\n"))
    if card.grade and rows > MAX_ROWS_ABOVE_THE_GRADE:
        # Padding must not push the grade out of sight, nor pass for the end of the command.
        size = f"{count(len(card.subject.splitlines()), 'line')}, {count(len(card.subject), 'character')}"
        parts = _labelled([*facts, ("length", size, "")], palette, console, width)
        parts += [Text(), subject, Text(), *_labelled(later, palette, console, width)]
    else:
        parts = [subject]
        if not choices.is_graded:
            parts.append(Text())
        parts += _labelled(facts + later, palette, console, width)
    for detail in card.details:
        parts.append(Text())
        if detail.title != card.subject:
            parts.append(prose(detail.title, "bold"))
        if detail.language == "diff":
            text = DIFF_HEADER.sub(r"\1", detail.text)
        else:
            text = detail.text
        parts.append(code(text.rstrip("\n"), detail.language, palette))
    return Text("\n").join(parts)


def _plan(card: Card, palette: Palette, width: int) -> Text:
    """What a yes lets the agent edit comes first, so that no length of plan can hide it."""
    from sentinel_tui.ui.transcript.markdown import markdown_rows

    parts = []
    if card.may_edit:
        paths = prose(", ".join(card.may_edit), "bold")
        parts = [Text.assemble(("may edit".ljust(LABEL_COLUMNS), palette.muted), paths), Text()]
    for row in markdown_rows(card.subject, width, palette):
        parts.append(Text.assemble(*((segment.text, segment.style or "") for segment in row)))
    return Text("\n").join(parts)


def _labelled(facts: list[tuple[str, str, str]], palette: Palette, console: Console, width: int) -> list[Text]:
    rows, previous = [], ""
    for name, fact, style in facts:
        for row in line(fact, style).wrap(console, max(width - LABEL_COLUMNS, 1), overflow="fold", no_wrap=False):
            label = name
            if name == previous:
                label = ""
            rows.append(Text.assemble(line(label.ljust(LABEL_COLUMNS), palette.muted), row))
            previous = name
    return rows
