"""The task's ceiling and each principal's store. Mint adds to them; Derive only ever narrows."""

from collections.abc import Iterable

from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.capabilities import ANY_RULE, TREE, Capability, CapabilityStore

_READS = Capability("read", TREE, "start")
_LEDGER = Capability("ledger", ANY_RULE, "ledger")
WHOLE_TREE = Capability("write", TREE, "command line")


class Authority:
    """Who may do what in one session. A store is never changed, only replaced by a new one."""

    def __init__(self, minted: Iterable[Capability] = (), *, team: bool = False) -> None:
        """In a team the main agent only reads, and the ceiling is there for it to delegate."""
        self.team = team
        self.is_planning = False
        """In plan mode every principal only reads, whatever it holds."""
        self.ceiling = CapabilityStore((_READS, _LEDGER)).plus(minted)
        self._stores: dict[str, CapabilityStore] = {MAIN: CapabilityStore((_READS,))} if team else {}
        self._refused_paths: set[str] = set()

    def store(self, principal: str) -> CapabilityStore:
        """A principal that was never derived holds nothing."""
        if principal == MAIN and not self.team:
            return self.ceiling
        return self._stores.get(principal, CapabilityStore())

    def mint(self, capabilities: Iterable[Capability], principal: str | None = None) -> None:
        """Raises the ceiling. A person's answer also goes to the principal that asked."""
        capabilities = tuple(capabilities)
        self.ceiling = self.ceiling.plus(capabilities)
        if principal in self._stores:
            self._stores[principal] = self._stores[principal].plus(capabilities)

    def derive(
        self, principal: str, parent: str, wanted: Iterable[Capability], lent: Iterable[Capability]
    ) -> CapabilityStore:
        """`lent` is what the ledger adds to the ceiling at this moment."""
        if principal == MAIN:
            raise ValueError("the main agent is not derived")
        if parent == MAIN:
            source = self.ceiling.plus(lent)
        else:
            source = self.store(parent)
        # Only a mint that names the very file lets a refused path through; a derived grant is no mint.
        named = {target.lower() for target in self.ceiling.targets("write")}
        fresh = self._refused_paths - named
        withheld = source.withheld | fresh
        kept = CapabilityStore(source.capabilities, withheld).narrowed_to(wanted)
        self._stores[principal] = store = CapabilityStore(
            tuple(each for each in kept if each.kind != "write" or each.target.lower() not in fresh), withheld
        )
        return store

    def retire(self, principal: str) -> None:
        if principal != MAIN:
            self._stores.pop(principal, None)

    def note_refused(self, paths: Iterable[str]) -> None:
        """A write that one principal was refused must not be handed to a fresh one."""
        self._refused_paths.update(path.lower() for path in paths)
