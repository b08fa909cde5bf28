"""Capabilities, briefly."""

from collections.abc import Iterable

from sentinel_tui.policy.capabilities import ANY_RULE, TREE, Capability, Source, Store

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


def write_scope(store: Store) -> str:
    paths = list(dict.fromkeys(store.targets("write")))
    if not paths:
        return "no Write beyond the ledger" if ANY_RULE in store.targets("ledger") else "no Write"
    return "writes the whole tree" if TREE in paths else f"writes {', '.join(paths)}"
