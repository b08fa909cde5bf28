"""The card for an agent's own question, and the words that go back to the agent."""

from uuid import uuid4

from sentinel_tui.journal.cards import PICKED, Answer, Card, Choice

OPTION_KEYS = "123456789"
OWN_WORDS = Choice("r", "own", "answer in your own words", takes_text=True)


def question_card(principal: str, text: str, options: tuple[str, ...], *, allows_many: bool) -> Card:
    choices = [Choice(key, key, option) for key, option in zip(OPTION_KEYS, options, strict=False)]
    title = "The agent asks"
    if allows_many and choices:
        title = "The agent asks: choose one or more"
        choices.append(PICKED)
    return Card(uuid4().hex, "question", principal, title, text, (*choices, OWN_WORDS))


def answer_in_words(card: Card, answer: Answer) -> str:
    if answer.value in (PICKED.value, OWN_WORDS.value):
        return answer.text
    return next((choice.label for choice in card.choices if choice.value == answer.value), answer.text)
