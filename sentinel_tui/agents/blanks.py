"""Blanks secrets in a tool's result, and keeps a model from writing such a blank over the real value."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from sentinel_tui.agents.edits import PREVIEW_LIMIT
from sentinel_tui.agents.protocol import Host
from sentinel_tui.policy.calls import Exec, ToolCall, Write
from sentinel_tui.repo.blank import BLANK

MAX_HELD = 1 << 20
"""Bytes held back while a line or a private key has not ended."""
_KEY_EDGE = re.compile(rb"-----(BEGIN|END) [A-Z ]*PRIVATE KEY")
_WORD = r"""'([^'\n]+)'|"([^"\n]+)"|([^\s'"<>|&;()]+)"""


def blanked(host: Host, value: object) -> object:
    """A JSON value with every text in it passed through `Host.redact`."""
    return with_texts(value, host.redact)


def with_texts(value: object, change: Callable[[str], str]) -> object:
    """A JSON value with every text in it changed."""
    match value:
        case str():
            return change(value)
        case list():
            return [with_texts(inner, change) for inner in value]
        case dict():
            return {name: with_texts(inner, change) for name, inner in value.items()}
    return value


def ready_length(held: bytes, end_length: int = 0) -> int:
    """How much of unfinished output can go without cutting a secret, or an end mark, in two."""
    ready = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
    edges = list(_KEY_EDGE.finditer(held, 0, ready))
    if edges and edges[-1][1] == b"BEGIN":
        ready = held.rfind(b"\n", 0, edges[-1].start()) + 1
    if len(held) - ready > MAX_HELD:
        limit = len(held) - end_length
        return max(held.rfind(gap, 0, limit) for gap in (b" ", b",", b"\n")) + 1 or limit
    return ready


def overwrite_refusal(host: Host, call: ToolCall, arguments: str = "") -> str:
    """Words for the model if the call would put a blank where a file holds a secret, or ''.

    Ask only once the call is allowed, since the answer tells something of the file. `arguments` is the text that the
    model sent, which stands in for the result of an edit that the adapter could not work out.
    """
    for effect in call.effects:
        match effect:
            case Write(path=path, after=str(after)):
                paths = []
                if BLANK in after and after.count(BLANK) > _text_of(path).count(BLANK):
                    paths = [path]
            case Write(path=path) if BLANK in arguments:
                paths = [path]
            case Exec(command=command) if BLANK in command:
                paths = _named_in(command, call.cwd)
            case _:
                paths = []
        for path in paths:
            text = _text_of(path)
            if host.redact(text) != text:
                return (
                    f"Not run. {path} holds a secret that you see as {BLANK}, and this call would overwrite the real "
                    "value with that word. Edit the text around it, or leave that line to the user."
                )
    return ""


def _named_in(command: str, cwd: str) -> list[str]:
    """Each word as a path, from where the command starts and from each folder that it names, as after a `cd`."""
    words = dict.fromkeys("".join(forms) for forms in re.findall(_WORD, command))
    folders = [cwd, *filter(os.path.isdir, (os.path.normpath(os.path.join(cwd, word)) for word in words))]
    return [os.path.join(folder, word) for folder in dict.fromkeys(folders) for word in words]


def _text_of(path: str) -> str:
    try:
        if os.path.isfile(path) and os.path.getsize(path) <= PREVIEW_LIMIT:
            return Path(path).read_bytes().decode(errors="replace")
    except OSError:
        pass
    return ""
