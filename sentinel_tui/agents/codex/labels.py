"""Codex keeps a command only as Sentinel rewrote it. A label on the end lets its screen show what the model wrote."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode

_MAX_BYTES = 8_000
_LABEL = re.compile(r"sentinel-label:([\w=-]*)")


def label(command: str) -> str:
    """One word. It is encoded, so that `pkill -f` does not match the process that carries it."""
    text = command.encode(errors="replace")
    if len(text) > _MAX_BYTES:
        text = text[:_MAX_BYTES] + b" [cut short]"
    return f"sentinel-label:{urlsafe_b64encode(text).decode()}"


def labelled_command(rewritten: str) -> str | None:
    found = _LABEL.search(rewritten)
    try:
        return urlsafe_b64decode(found[1]).decode(errors="replace") if found else None
    except ValueError:
        return None
