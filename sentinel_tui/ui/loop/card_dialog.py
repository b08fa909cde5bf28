"""Cards over the loop screen, guarded as in a session: the inbox, or a question before a key takes effect."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from sentinel_tui.journal.cards import Card, Choice
from sentinel_tui.ui.cards.answering import CardKeys
from sentinel_tui.ui.cards.view import CardView
from sentinel_tui.ui.composer.field import Composer
from sentinel_tui.ui.keys import action_hints

ROWS_BESIDE_A_CARD = 5


class CardDialog(ModalScreen[None]):
    """Shows cards one at a time, and closes when none is left."""

    AUTO_FOCUS = "Composer"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "close", id="inbox_close"),
        Binding("tab", "skip", priority=True, id="inbox_skip"),
        Binding("pageup", "page(-1)", priority=True, id="inbox_page_up"),
        Binding("pagedown", "page(1)", priority=True, id="inbox_page_down"),
    ]

    def __init__(
        self, cards: Iterable[Card], answer: Callable[[str, str, str], None], asker: Callable[[str], str] = str
    ) -> None:
        super().__init__()
        self.card, self.composer, self.hints = CardView(asker), Composer(), Static(classes="hints")
        self.answering = CardKeys(self.composer, self.card.body, answer, self._show)
        self.answering.cards = list(cards)

    @property
    def is_ready(self) -> bool:
        """Whether cards can be added and removed: it is on screen, and not closing."""
        return self.is_mounted and self.is_active

    def compose(self) -> ComposeResult:
        yield self.card
        yield self.composer
        yield self.hints

    def on_mount(self) -> None:
        self.composer.placeholder = "Your words go to the agent"
        self._show()

    def on_card_view_clicked(self, event: CardView.Clicked) -> None:
        self.answering.click(event.card, event.key)

    def on_resize(self) -> None:
        self._show()

    def _show(self) -> None:
        answering, (width, height) = self.answering, self.app.size
        stance = answering.stance
        if stance == "aside":
            stance = "arming"
        self.card.show(
            answering.card,
            stance,
            len(answering.cards),
            width,
            height - ROWS_BESIDE_A_CARD,
            shows_all=answering.shows_all,
            ticked=answering.ticked,
        )
        self.composer.set_class(stance != "writing", "unused")
        hints = [("close", "back")]
        if len(answering.cards) > 1:
            hints.append(("skip", "next question"))
        self.hints.update(action_hints(self, *hints))
        if answering.stance == "aside":
            self.call_later(self._start_afresh)

    def _start_afresh(self) -> None:
        """There is no message to type here, so a stray key only makes the card arm again."""
        if self.answering.card is None:
            self.action_close()
        elif self.answering.stance == "aside":
            self.composer.clear()
            self.answering.take_keys()

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()

    def action_skip(self) -> None:
        if len(self.answering.cards) > 1 and (card := self.answering.card) and not self.answering.writing_for:
            self.answering.remove(card.id)
            self.answering.add(card)

    def action_page(self, direction: int) -> None:
        self.card.body.page(direction)


def confirm(screen: Widget, title: str, meaning: str, yes: str, then: Callable[[], object]) -> None:
    """Asks over `screen`, and calls `then` after a yes. `yes` is that choice's label."""

    def answer(_card: str, value: str, _text: str) -> None:
        if value == "yes":
            screen.call_later(then)

    card = Card("confirm", "question", "", title, meaning, (Choice("y", "yes", yes), Choice("n", "no", "cancel")))
    screen.app.push_screen(CardDialog([card], answer))
