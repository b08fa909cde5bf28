"""The cards for a connection that the proxy holds, and for a program's first write to a dependency folder."""

from collections.abc import Sequence
from uuid import uuid4

from sentinel_tui.cards.answers import plain_yes
from sentinel_tui.journal.cards import ALWAYS, EXPLAIN, REJECT, Card
from sentinel_tui.policy.calls import ToolCall
from sentinel_tui.policy.hosts import shown_host
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement


def held_card(call: ToolCall, requirements: Sequence[Requirement], offered: Sequence[Rule], target: str) -> Card:
    """`offered` is what "always" would store. `target` is `HOST:PORT`, or '' for a write."""
    why = list(dict.fromkeys(requirement.why for requirement in requirements))
    if target and not any(shown_host(target) in reason for reason in why):
        why.append(f"It is connecting to {shown_host(target)}.")
    choices = [plain_yes(requirements)]
    if offered:
        choices.append(ALWAYS)
    return Card(
        id=uuid4().hex,
        kind="approval",
        principal=call.principal,
        title=_title(requirements, target),
        subject=call.summary,
        language="bash",
        grade="reach",
        why=tuple(why),
        remembers=tuple(rule.describe() for rule in offered),
        choices=(*choices, REJECT, EXPLAIN),
    )


def _title(requirements: Sequence[Requirement], target: str) -> str:
    if any(requirement.kind == "dependency" for requirement in requirements):
        return "Add this dependency?"
    if target:
        return "Allow this connection?"
    return "Let it install?"
