"""Rewrites what a command said about the portable sandbox's refusals into the words that `diagnosis` knows."""

import re

_NOT_PERMITTED = re.compile(r"operation not permitted|EPERM", re.IGNORECASE)
_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|::1")
_LISTENS = re.compile(r"\b(bind|listen)\b", re.IGNORECASE)
_CONNECTS = re.compile(r"\b(connect|dial|connection|urlopen)\b", re.IGNORECASE)
_NO_NAME = re.compile(r"nodename nor servname provided")
_OFFLINE = "network is unreachable"


def in_known_words(output: str, stand_in: str, *, is_seatbelt: bool) -> str:
    """Paths under `stand_in` become the real ones. Seatbelt gives the one error EPERM for all that it refuses."""
    if stand_in:
        output = output.replace(stand_in, "")
    if not is_seatbelt:
        return output
    lines = _NO_NAME.sub(_OFFLINE, output).splitlines()
    # In Python's traceback the call stands up to three lines above the error.
    return "\n".join(
        _NOT_PERMITTED.sub(_meaning(line, lines[max(at - 3, 0) : at]), line) if _NOT_PERMITTED.search(line) else line
        for at, line in enumerate(lines)
    )


def _meaning(line: str, above: list[str]) -> str:
    if "/" in line and not _LOOPBACK.search(line) and "://" not in line.replace("unix://", ""):
        return "permission denied, EROFS"
    call = " ".join((*above, line))
    if _LISTENS.search(call):
        return _OFFLINE
    if _CONNECTS.search(call):
        return "connection refused" if _LOOPBACK.search(line) else _OFFLINE
    return "permission denied, EROFS"
