"""The card for a hidden `.env` file that a running command is opening."""

from collections.abc import Sequence
from uuid import uuid4

from sentinel_tui.journal.cards import ALWAYS, EXPLAIN, ONCE, REJECT, Card
from sentinel_tui.policy.calls import ToolCall
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement

WHAT_HAPPENS = "It gets the real file. Secret values are blanked in its output."
BEYOND_UNDO = "Cannot take back what code does with a secret that it has read."


def held_secret_card(call: ToolCall, requirements: Sequence[Requirement], offered: Sequence[Rule]) -> Card:
    """`offered` is what "always" would store."""
    choices = [ONCE]
    if offered:
        choices.append(ALWAYS)
    return Card(
        id=uuid4().hex,
        kind="approval",
        principal=call.principal,
        title="Let it read this secret file?",
        subject=call.summary,
        language="bash",
        grade="reach",
        why=(*dict.fromkeys(requirement.why for requirement in requirements), WHAT_HAPPENS),
        undo=BEYOND_UNDO,
        remembers=tuple(rule.describe() for rule in offered),
        choices=(*choices, REJECT, EXPLAIN),
    )
