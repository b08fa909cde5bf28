"""Lets a person edit a command on its card, and words the message that tells the model so."""

from msgspec import structs

from sentinel_tui.journal.cards import EDIT, Card
from sentinel_tui.policy.calls import Exec, ToolCall
from sentinel_tui.printable import printable


def with_edit(card: Card, call: ToolCall) -> Card:
    """Adds the edit choice, if the call is one command and an editor can show all of its characters."""
    if call.effects != (Exec(card.subject),) or printable(card.subject) != card.subject:
        return card
    return structs.replace(card, choices=(*card.choices, EDIT))


def edited_call(call: ToolCall, command: str) -> ToolCall:
    return structs.replace(call, summary=command, effects=(Exec(command),))


def was_edited(command: str) -> str:
    return f"The user edited your command, so yours did not run. This result is for theirs:\n{command}"


def run_instead(command: str) -> str:
    return f"The user edited your command, so it did not run. Run exactly this instead:\n{command}"
