"""The card for a write that waits because what it replaces is too large to save."""

from collections.abc import Sequence
from uuid import uuid4

from sentinel_tui.cards.answers import ALLOW_LOSS
from sentinel_tui.journal.cards import EXPLAIN, REJECT, Card
from sentinel_tui.policy.calls import ToolCall
from sentinel_tui.policy.verdicts import Requirement


def held_write_card(call: ToolCall, requirements: Sequence[Requirement], size: int) -> Card:
    return Card(
        id=uuid4().hex,
        kind="approval",
        principal=call.principal,
        title="Let this command write beyond undo?",
        subject=call.summary,
        language="bash",
        grade="edit",
        why=(
            *(requirement.why for requirement in requirements),
            f"Saving what this command replaces would take {size / (1 << 20):,.0f} MB or more.",
            "A yes covers all that this command writes past the limit.",
        ),
        choices=(ALLOW_LOSS, REJECT, EXPLAIN),
    )
