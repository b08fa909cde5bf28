"""Capabilities, briefly."""

from collections.abc import Iterable

from sentinel_tui.policy.capabilities import TREE, Capability, Source, Store

ORIGINS: dict[Source, str] = {
    "start": "every session",
    "preflight": "the preflight",
    "rules": "your request",
    "command line": "the command line",
    "person": "you",
    "ledger": "the ledger",
}


def by_origin(capabilities: Iterable[Capability]) -> dict[str, str]:
    groups: dict[str, list[str]] = {}
    for each in capabilities:
        groups.setdefault(ORIGINS[each.source], []).append(each.describe())
    return {origin: ", ".join(held) for origin, held in groups.items()}


def write_scope(store: Store) -> str:
    paths = list(dict.fromkeys(store.targets("write")))
    return "no Write" if not paths else "writes the whole tree" if TREE in paths else f"writes {', '.join(paths)}"
