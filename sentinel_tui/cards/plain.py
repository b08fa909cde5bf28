"""Turns any card into plain text and options, for a prompt that Sentinel does not draw."""

from collections import Counter

from sentinel_tui.agents.native import MARGIN, Option, PlainCard
from sentinel_tui.cards.facts import facts_of, remembered_by_key
from sentinel_tui.cards.question import OWN_WORDS
from sentinel_tui.journal.cards import PICKED, REJECT, Card, Detail
from sentinel_tui.printable import printable

MAX_DETAIL_LINES = 12
MAX_DETAIL_COLUMNS = 200


def plain_card(card: Card, *, has_watch: bool = True) -> PlainCard:
    """With `has_watch`, long details are cut short, since `sentinel watch` shows them whole.

    Sentinel's own words come last, next to the options, so that no length of subject can push them out of sight.
    """
    blocks = [_quoted(card.subject)]
    blocks += [_detail(detail, card, is_cut=has_watch) for detail in card.details]
    blocks.append("\n".join(map(_line, _facts(card))))
    dismissal = next((choice.value for choice in card.choices if choice.key == REJECT.key), OWN_WORDS.value)
    return PlainCard(
        id=card.id,
        kind=card.kind,
        title=_line(card.title),
        text="\n\n".join(filter(None, blocks)),
        options=_options(card),
        dismissal=dismissal,
    )


def _facts(card: Card) -> list[str]:
    lines = [f"{label.capitalize()}: {fact}" for label, fact in facts_of(card, card.principal)]
    if card.may_edit:
        lines.append(f"May edit: {', '.join(card.may_edit)}")
    labels = {choice.key: choice.label for choice in card.choices}
    return lines + [f'"{labels[key]}" remembers {rule}' for key, rule in remembered_by_key(card) if key in labels]


def _detail(detail: Detail, card: Card, *, is_cut: bool) -> str:
    lines = detail.text.rstrip("\n").split("\n")
    shown = lines
    if is_cut:
        shown = [line[:MAX_DETAIL_COLUMNS] for line in lines[:MAX_DETAIL_LINES]]
    parts = [_quoted("\n".join(shown))]
    if detail.title != card.subject:
        parts.insert(0, _line(detail.title))
    if shown != lines:
        parts.append("This is cut short. `sentinel watch` shows all of it.")
    return "\n".join(parts)


def _options(card: Card) -> tuple[Option, ...]:
    """Nothing can be ticked here. To choose several, the person answers in their own words."""
    choices = [choice for choice in card.choices if choice != PICKED]
    uses = Counter(_line(choice.label) for choice in choices)
    options = []
    for choice in choices:
        label = _line(choice.label)
        if uses[label] > 1:
            label = f"{label} ({choice.key})"
        options.append(Option(choice.value, label, choice.takes_text))
    return tuple(options)


def _quoted(text: str) -> str:
    return "\n".join(MARGIN + line for line in printable(text).splitlines())


def _line(text: str) -> str:
    return printable(text, lines=False)
