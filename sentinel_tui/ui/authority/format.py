"""Short descriptions of capabilities and write scopes."""

from collections.abc import Iterable

from sentinel_tui.policy.capabilities import ANY_RULE, TREE, Capability, CapabilityStore, Source

ORIGINS: dict[Source, str] = {
    "start": "the start",
    "preflight": "the preflight",
    "rules": "your request",
    "command line": "the command line",
    "person": "you",
    "ledger": "the ledger",
}


def by_origin(capabilities: Iterable[Capability]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for each in capabilities:
        groups.setdefault(ORIGINS[each.source], []).append(each.describe())
    return groups


def writable(store: CapabilityStore) -> str:
    paths = list(dict.fromkeys(store.targets("write")))
    if not paths:
        if ANY_RULE in store.targets("ledger"):
            return "only what your rules allow"
        return "nothing"
    if TREE in paths:
        return "the whole tree"
    return ", ".join(paths)


def write_scope(store: CapabilityStore) -> str:
    return f"may edit {writable(store)}"
