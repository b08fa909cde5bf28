"""Passes a command's output through Sentinel, since no hook sees what Codex reads of a command that still runs."""

import asyncio
import json
import re
from collections.abc import Callable

from sentinel_tui.agents.blanks import with_texts

MAX_HELD = 1 << 20
"""Bytes held back while a line or a private key has not ended."""
_KEY_EDGE = re.compile(rb"-----(BEGIN|END) [A-Z ]*PRIVATE KEY")


async def filter_output(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    end: bytes,
    redact: Callable[[str], str],
    on_output: Callable[[str], None],
) -> None:
    """Sends back what comes before `end`, without secrets. What background jobs print afterwards is dropped."""
    held, is_over = b"", False
    while not is_over:
        chunk = await reader.read(MAX_HELD)
        held, found, _ = (held + chunk).partition(end)
        is_over = bool(found) or not chunk
        if is_over:
            ready = len(held)
        else:
            ready = _ready_length(held, len(end))
        if ready:
            text = redact(held[:ready].decode(errors="replace"))
            on_output(text)
            writer.write(text.encode(errors="replace"))
            held = held[ready:]
            await writer.drain()
    writer.write_eof()
    while await reader.read(MAX_HELD):
        pass


async def filter_messages(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, end: bytes, redact: Callable[[str], str]
) -> None:
    """Sends back each line of JSON before `end`, without secrets. It is decoded first, since escapes would hide one."""
    while (line := await reader.readline()) and line.strip() != end:
        try:
            message = json.loads(line)
        except ValueError:
            continue
        writer.write(json.dumps(with_texts(message, redact)).encode() + b"\n")
        await writer.drain()


def _ready_length(held: bytes, end_length: int) -> int:
    """How much can go without cutting a secret, or the end mark, in two."""
    ready = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
    edges = list(_KEY_EDGE.finditer(held, 0, ready))
    if edges and edges[-1][1] == b"BEGIN":
        ready = held.rfind(b"\n", 0, edges[-1].start()) + 1
    if len(held) - ready > MAX_HELD:
        limit = len(held) - end_length
        return max(held.rfind(gap, 0, limit) for gap in (b" ", b",", b"\n")) + 1 or limit
    return ready
