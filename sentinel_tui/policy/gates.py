"""The paths that are asked about once in each session, whatever the ledger says."""

import re

_GATES = {
    "a migration": re.compile(r"(^|/)migrations/", re.IGNORECASE),
    "a CI file": re.compile(r"(^|/)\.github/workflows/", re.IGNORECASE),
}


def gate_on(relative_path: str) -> str:
    """What kind of gated file this is, or ''."""
    return next((kind for kind, pattern in _GATES.items() if pattern.search(relative_path)), "")
