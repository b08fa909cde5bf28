"""Authority as values that the host holds. No model ever reads or writes one."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from sentinel_tui.repo.paths import within

Kind = Literal["read", "write", "exec", "ledger", "gate"]
Source = Literal["start", "preflight", "rules", "command line", "person", "ledger"]

TREE = "."
ANY_RULE = "*"
CHECK_RULES = "tests, linters and builds"


class Capability(Struct, frozen=True):
    """`read` and `write` name a file or folder of the tree, and `exec` a shape.

    `ledger` is permission to use the ledger's rules: any, those for checks, or the one for a shape.
    """

    kind: Kind
    target: str
    source: Source
    """Who first minted it. Deriving it keeps the source."""

    def is_within(self, other: "Capability") -> bool:
        if self.kind != other.kind:
            return False
        if self.kind in ("read", "write"):
            return covers(other.target, self.target)
        return self.target == other.target or (self.kind == "ledger" and other.target == ANY_RULE)

    def describe(self) -> str:
        if self.kind == "ledger":
            if self.target == ANY_RULE:
                return "use the ledger"
            return f"use the ledger for {self.target}"
        if self.kind == "gate":
            return f"pass the gate to {self.target}"
        if self.target == TREE:
            what = "the whole tree"
        else:
            what = self.target
        if self.kind == "exec":
            return f"run {what}"
        return f"{self.kind} {what}"


def covers(scope: str, path: str) -> bool:
    """Both are canonical and relative to the tree."""
    return scope == TREE or within(path, scope)


class CapabilityStore(Struct, frozen=True):
    """The capabilities that one principal holds."""

    capabilities: tuple[Capability, ...] = ()
    withheld: frozenset[str] = frozenset()
    """Files, in lower case, that a folder's grant does not include."""

    def plus(self, added: Iterable[Capability]) -> "CapabilityStore":
        return CapabilityStore(tuple(dict.fromkeys((*self.capabilities, *added))), self.withheld)

    def targets(self, kind: Kind) -> list[str]:
        return [each.target for each in self.capabilities if each.kind == kind]

    def for_path(self, kind: Kind, path: str) -> Capability | None:
        is_withheld = kind == "write" and path.lower() in self.withheld
        for each in self.capabilities:
            if each.kind == kind and covers(each.target, path) and (not is_withheld or each.target == path):
                return each
        return None

    def narrowed_to(self, wanted: Iterable[Capability]) -> list[Capability]:
        """The part of each wanted capability that this store holds. Never more than the store."""
        kept = []
        for want in wanted:
            for held in self.capabilities:
                if want.is_within(held) and (want.kind != "write" or self.for_path("write", want.target)):
                    kept.append(Capability(want.kind, want.target, held.source))
                    break
            else:
                kept += [held for held in self.capabilities if held.is_within(want)]
        return list(dict.fromkeys(kept))

    def describe(self) -> str:
        held = ", ".join(dict.fromkeys(each.describe() for each in self.capabilities)) or "nothing"
        if self.targets("write"):
            return f"You may {held}."
        return f"You may {held}. You may write nothing in the tree."
