"""The paths that are asked about once in each session, whatever the ledger says."""

import re

_GATES = {
    "a migration": re.compile(r"(^|/)migrations/", re.IGNORECASE),
    "a CI file": re.compile(r"(^|/)\.github/workflows/", re.IGNORECASE),
}


def gate_on(relative_path: str, is_folder: bool = False) -> str:
    """What kind of gated file this is, or ''."""
    path = relative_path + "/" * is_folder
    return next((kind for kind, pattern in _GATES.items() if pattern.search(path)), "")
