"""Folds a session's events into its ceiling, its principals and their refusals. Draws nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sentinel_tui.journal import events
from sentinel_tui.policy.authority import Authority
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.capabilities import CapabilityStore
from sentinel_tui.ui.authority.format import write_scope


@dataclass(slots=True, eq=False)
class Principal:
    """The main agent or a sub-agent, with what it holds."""

    id: str
    role: str
    store: CapabilityStore
    task: str = ""
    retired: bool = False
    refused: int = 0
    children: list["Principal"] = field(default_factory=list)


def changes_lineage(event: events.Event) -> bool:
    is_refusal = isinstance(event, events.Decided) and not event.allowed
    return is_refusal or isinstance(event, events.Minted | events.Spawned | events.Retired)


class Lineage:
    """The tree of agents in a session, rebuilt from its events."""

    def __init__(self, *, team: bool) -> None:
        self.team = team
        self._authority = Authority(team=team)
        if team:
            role = "orchestrator"
        else:
            role = "main agent"
        self.main = Principal(MAIN, role, self._authority.store(MAIN))
        self._principals = {MAIN: self.main}
        self.refusals: list[events.Decided] = []

    @property
    def ceiling(self) -> CapabilityStore:
        return self._authority.ceiling

    def add(self, event: events.Event) -> None:
        match event:
            case events.Minted():
                self._authority.mint(event.capabilities, event.principal)
                if asker := self._principals.get(event.principal):
                    asker.store = asker.store.plus(event.capabilities)
                self.main.store = self._authority.store(MAIN)
            case events.Spawned():
                store = CapabilityStore(event.capabilities, frozenset(event.withheld))
                child = Principal(event.principal, event.role, store, event.task)
                self._principals.get(event.parent, self.main).children.append(child)
                self._principals[child.id] = child
            case events.Retired() if event.principal in self._principals:
                self._principals[event.principal].retired = True
            case events.Decided(allowed=False):
                self.refusals.append(event)
                if refused := self._principals.get(event.principal):
                    refused.refused += 1

    def reopen(self, *, is_stated: bool) -> None:
        """No sub-agent outlives its process, and a stated ceiling replaces all that a person did not grant."""
        for principal in self._principals.values():
            principal.retired = principal is not self.main
        if is_stated:
            kept = [each for each in self.ceiling.capabilities if each.source == "person"]
            self._authority = Authority(kept, team=self.team)
            self._authority.mint((each for each in kept if each in self.main.store.capabilities), MAIN)
            self.main.store = self._authority.store(MAIN)

    def name(self, principal: str) -> str:
        known = self._principals.get(principal)
        if known is None:
            return principal
        if known is self.main:
            return known.role
        return f"{known.role} {principal}"

    def asker(self, principal: str) -> str:
        if known := self._principals.get(principal):
            return f"{self.name(principal)} · {write_scope(known.store)}"
        return principal

    def walk(self) -> Iterator[tuple[int, Principal]]:
        """Each principal with its depth, a delegator before its sub-agents."""
        waiting = [(0, self.main)]
        while waiting:
            depth, principal = waiting.pop()
            yield depth, principal
            waiting += [(depth + 1, child) for child in reversed(principal.children)]
