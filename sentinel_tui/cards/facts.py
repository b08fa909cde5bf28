"""What every view says of a card beside its subject."""

from sentinel_tui.cards.approval import ANY_CONTAINED
from sentinel_tui.cards.rule_text import in_words
from sentinel_tui.journal.cards import Card
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.rules import CONTAINED

GRADE_WORDS = {
    "look": "only reads",
    "edit": "edits files",
    "run": "runs code",
    "reach": "reaches outside",
    "opaque": "can't be read ahead",
    "destroy": "deletes or overwrites",
}


def facts_of(card: Card, asker: str) -> list[tuple[str, str]]:
    """Each with its label. `asker` describes the card's principal."""
    facts = []
    if card.grade:
        facts.append(("kind", GRADE_WORDS.get(card.grade, card.grade)))
    if card.principal not in (MAIN, ""):
        facts.append(("asked by", f"sub-agent {asker}"))
    facts += [("why", reason) for reason in card.why]
    if card.undo:
        facts.append(("undo", card.undo))
    return facts


def remembered_by_key(card: Card) -> list[tuple[str, str]]:
    """Each rule that an answer would store, in words, after that answer's key."""
    rules = card.rules_by_key()
    if ANY_CONTAINED in card.choices:
        rules.append((ANY_CONTAINED.key, CONTAINED.describe()))
    return [(key, in_words(rule)) for key, rule in rules]
