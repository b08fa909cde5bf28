"""The card that puts an agent's plan to the person."""

from collections.abc import Sequence
from uuid import uuid4

from sentinel_tui.journal.cards import EXPLAIN, REJECT, Card, Choice
from sentinel_tui.policy.calls import MAIN

MAX_PATHS = 20
"""The most that one key may grant. They stand above the plan, and more would push it out of sight."""
APPROVE = Choice("y", "approve", "approve")
APPROVE_WITH_PATHS = Choice("y", "approve with paths", "approve with those edits")
APPROVE_ONLY = Choice("o", APPROVE.value, "approve only")
APPROVE_WITH_TREE = Choice("t", "approve with tree", "approve with any edit")
KEEP_PLANNING = Choice("n", REJECT.value, "keep planning")
ASK_FOR_CHANGES = Choice("r", EXPLAIN.value, "say what to change", takes_text=True)


def plan_card(markdown: str, paths: Sequence[str], *, may_edit_tree: bool) -> Card:
    """`paths` are those that `y` adds to the Write scope."""
    if may_edit_tree:
        approvals: tuple[Choice, ...] = (APPROVE,)
    elif paths:
        approvals = (APPROVE_WITH_PATHS, APPROVE_ONLY, APPROVE_WITH_TREE)
    else:
        approvals = (APPROVE, APPROVE_WITH_TREE)
    return Card(
        id=uuid4().hex,
        kind="plan",
        principal=MAIN,
        title="Go ahead with this plan?",
        subject=markdown,
        language="markdown",
        may_edit=tuple(paths),
        choices=(*approvals, KEEP_PLANNING, ASK_FOR_CHANGES),
    )
