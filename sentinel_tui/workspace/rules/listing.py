"""The rules of both ledgers as one numbered list."""

from collections.abc import Sequence

from msgspec import Struct

from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.rules import Rule


class Entry(Struct, frozen=True):
    """A rule, with its number in the list and the ledger that holds it."""

    number: int
    scope: str
    ledger: Ledger
    rule: Rule

    def matches(self, search: str) -> bool:
        if not search:
            return True
        rule = self.rule
        text = f"{rule.action} {self.scope} {rule.kind} {rule.describe()} {rule.source}".casefold()
        return all(word in text for word in search.casefold().split())


def entries(ledgers: Sequence[Ledger]) -> list[Entry]:
    # A session has a third, with the rules of the repository's agent settings. Those are not edited here.
    scoped = zip(("repository", "user"), ledgers[:2], strict=True)
    rules = [(scope, ledger, rule) for scope, ledger in scoped for rule in ledger.contents().rules]
    return [Entry(number, *each) for number, each in enumerate(rules, 1)]


def problems_of(ledgers: Sequence[Ledger]) -> list[str]:
    return [problem for ledger in ledgers if (problem := ledger.contents().problem)]
