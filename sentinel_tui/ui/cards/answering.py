"""Decides whether a key answers a card or belongs to the message being typed.

A card can appear while the person types, so it goes through stances. While "aside", every key goes to the message.
While "arming", it waits for QUIET_SECONDS with no key. Once "armed", a choice's key answers it, unless another key
follows within GRACE_SECONDS: then both were the start of a message, and go to the composer. While "writing", the
composer holds the text of an answer, and the message is set aside.
"""

import re
from collections.abc import Callable
from functools import partial
from time import monotonic

from textual import events

from sentinel_tui.journal.cards import EDIT, PICKED, Card, Choice
from sentinel_tui.ui.cards.choices import MORE, abridged, is_tickable
from sentinel_tui.ui.cards.view import Stance
from sentinel_tui.ui.composer.field import NEWLINE_KEYS, UNTYPED, Composer, MessageDraft
from sentinel_tui.ui.widgets.scroller import Scroller

QUIET_SECONDS = 0.5
GRACE_SECONDS = 0.25
"""An answer counts only if no other follows this soon, since "add a test" also starts with `a`."""
SCROLL_KEYS = {"up": -1, "down": 1}
IDLE_KEYS = ("enter", "space", *NEWLINE_KEYS, *SCROLL_KEYS)
"""These leave the keys with the card. Any other that is not a choice belongs to the message."""
SHIFT_KEYS = ("_shift", "caps_lock")
"""Some terminals report these on their own, just before a capital letter."""


class CardKeys:
    """The waiting cards, and who has the keys. Only an armed card is answered, and only by one of its own keys."""

    def __init__(
        self,
        composer: Composer,
        body: Scroller,
        answer: Callable[[str, str, str], None],
        changed: Callable[[], None],
    ) -> None:
        self.cards: list[Card] = []
        self.stance: Stance = "aside"
        self.writing_for: Choice | None = None
        self.ticked: set[Choice] = set()
        """The options chosen so far, on a card that takes several."""
        self._in_full: str | None = None
        """The id of the card whose other choices were asked for."""
        self._composer, self._body, self._answer, self._changed = composer, body, answer, changed
        self._wait = object()
        """Stands for the current quiet interval. Replacing it voids the timers of earlier ones."""
        self._armed_at = 0.0
        self._early = ""
        """A choice's key that came before arming: either a hasty answer or the first letter of a message."""
        self._early_is_pending = False
        self.set_aside = MessageDraft()
        """The message, while the composer holds a card's text."""
        composer.intercept = self._intercept

    @property
    def card(self) -> Card | None:
        if not self.cards:
            return None
        return self.cards[0]

    @property
    def shows_all(self) -> bool:
        return self.card is not None and self.card.id == self._in_full

    def _choice_for(self, card: Card, key: str | None) -> Choice | None:
        """A choice's key works whether or not it is in sight."""
        choices = card.choices
        if not self.shows_all:
            choices += abridged(card).choices
        return next((each for each in choices if each.key == key), None)

    def add(self, card: Card) -> None:
        self.cards.append(card)
        if len(self.cards) == 1:
            self.offer()
        self._changed()

    def remove(self, card_id: str) -> None:
        was_shown = self.card is not None and self.card.id == card_id
        self.cards = [card for card in self.cards if card.id != card_id]
        if was_shown:
            self.ticked = set()
            self._step_aside()
            self.offer()
        self._changed()

    def offer(self) -> None:
        """Gives the card the keys, unless a message is being typed."""
        if not self._composer.text:
            self.take_keys()

    def take_keys(self) -> None:
        """Starts to arm the card in front."""
        if self.card and self.stance != "writing":
            self._become("arming")

    def click(self, card: Card | None, key: str) -> None:
        """A click on a choice answers only the armed card that it was aimed at. Any other gives the card the keys."""
        choice = None
        if card:
            choice = self._choice_for(card, key)
        if card and choice and card is self.card and self.stance == "armed" and not self._early_is_pending:
            self._carry_out(card, choice)
        else:
            self.take_keys()

    def disarm(self) -> None:
        """Starts the quiet interval again, as when the card comes back into sight."""
        if self.stance in ("arming", "armed"):
            self._become("arming")

    def _intercept(self, event: events.Key | events.Paste) -> bool:
        if self.card is None:
            return False
        if self.stance == "writing":
            return isinstance(event, events.Key) and self._key_while_writing(self.card, event.key)
        if isinstance(event, events.Paste):
            self._step_aside()
            return False
        if event.key.endswith(SHIFT_KEYS):
            return True
        if event.key in ("tab", "shift+tab"):
            if self.stance == "aside":
                self.take_keys()
            else:
                self._step_aside()
            return True
        return self.stance != "aside" and self._key_on_card(self.card, event)

    def _key_on_card(self, card: Card, event: events.Key) -> bool:
        typed = None
        if event.is_printable:
            typed = event.character
        choice = self._choice_for(card, typed)
        if event.key == "enter" and self.ticked and self.stance == "armed":
            choice = PICKED
        # A busy event loop can deliver a key after arming that was pressed before it.
        if choice and self.stance == "armed" and event.time > self._armed_at and not self._early_is_pending:
            self._choose(card, choice)
        elif self._early_is_pending and event.key == "enter":
            pass
        elif choice and self._early in ("", typed):
            self._early = choice.key
            self._become("arming")
        elif event.key in IDLE_KEYS and not (typed and self._early):
            self._body.move(SCROLL_KEYS.get(event.key, 0))
            if self.stance == "arming":
                self._become("arming")
        else:
            self._step_aside()
            return False
        return True

    def _choose(self, card: Card, choice: Choice) -> None:
        # An edit waits too, or the rest of "explain this" would become part of the command.
        # A tick does not wait: it answers nothing, and several come in quick succession.
        if (choice.takes_text and choice != EDIT) or PICKED in card.choices:
            self._carry_out(card, choice)
        else:
            self._early, self._early_is_pending = choice.key, True
            self._composer.set_timer(GRACE_SECONDS, partial(self._confirm, self._wait, card, choice))

    def _confirm(self, wait: object, card: Card, choice: Choice) -> None:
        if wait is self._wait:
            self._carry_out(card, choice)

    def _carry_out(self, card: Card, choice: Choice) -> None:
        self._early = ""
        if choice == MORE:
            self._in_full = card.id
            self._become("armed")
            return
        if is_tickable(card, choice):
            self.ticked ^= {choice}
            self._changed()
            return
        if choice == PICKED:
            if self.ticked:
                self._send(card, choice, ", ".join(each.label for each in card.choices if each in self.ticked))
            return
        if not choice.takes_text:
            self._send(card, choice, "")
            return
        self.writing_for, self.set_aside = choice, self._composer.take()
        if choice == EDIT:
            self._composer.add(MessageDraft(card.subject, re.sub(r"\S", UNTYPED, card.subject)))
        self._become("writing")

    def _key_while_writing(self, card: Card, key: str) -> bool:
        if key == "enter" and self.writing_for and self._composer.text.strip():
            self._send(card, self.writing_for, self._composer.take().text.strip())
        elif key == "escape":
            if self.writing_for == EDIT:
                self._composer.take()
            self._step_aside()
            self.offer()
        return key in ("enter", "escape", "tab")

    def _send(self, card: Card, choice: Choice, text: str) -> None:
        self.remove(card.id)
        self._answer(card.id, choice.value, text)

    def _step_aside(self) -> None:
        """Hands the keys back to the composer, with everything that was typed meanwhile."""
        if self.writing_for:
            unsent = self._composer.take()
            self._composer.add(self.set_aside)
            self._composer.add(unsent)
        if self._early:
            self._composer.type(self._early)
        self.writing_for, self._early, self.set_aside = None, "", MessageDraft()
        self._become("aside")

    def _become(self, stance: Stance) -> None:
        self.stance, self._early_is_pending = stance, False
        self._wait = wait = object()
        self._changed()
        if stance == "arming":
            # The quiet interval counts only once the card has been painted.
            self._composer.call_after_refresh(self._composer.set_timer, QUIET_SECONDS, partial(self._arm, wait))

    def _arm(self, wait: object) -> None:
        if wait is self._wait:
            self._armed_at = monotonic()
            self._become("armed")
