"""Puts the questions in an agent's tool call to the person."""

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.protocol import Host, Question


async def answers_to(host: Host, principal: str, questions: list[Message]) -> list[str]:
    """Raises LookupError or TypeError, before any is asked, if one of them is malformed."""
    readable = [_question(asked) for asked in questions]
    return [await host.ask(principal, question) for question in readable]


def _question(asked: Message) -> Question:
    text, options = asked["question"], asked.get("options") or ()
    labels = tuple(str(option["label"]) for option in options)
    if asked.get("type") == "yesno":
        labels = ("Yes", "No")
    meanings = [f"{option['label']}: {option['description']}" for option in options if option.get("description")]
    allows_many = bool(asked.get("multiSelect") or asked.get("multiple"))
    return Question("\n".join([text, "", *meanings]).strip(), labels, allows_many)
