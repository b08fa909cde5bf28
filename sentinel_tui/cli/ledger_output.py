"""What the actions of `sentinel ledger` share: which rules they act on, and how they print one."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Literal

from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.rules import Rule
from sentinel_tui.workspace.rules.listing import Entry, entries

ACCESSES: tuple[Literal["read", "write"], ...] = ("read", "write")


def phrase(rule: Rule) -> str:
    text = f"{rule.action:<5}  {rule.describe()}"
    if rule.script:
        text += "  [script pinned]"
    return text


def in_scope(ledgers: Sequence[Ledger], arguments: Namespace) -> list[Entry]:
    """Every rule, or with `--user` only those of the user-wide ledger."""
    return [entry for entry in entries(ledgers) if entry.scope == "user" or not arguments.user]
