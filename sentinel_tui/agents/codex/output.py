"""Passes a command's output through Sentinel, since no hook sees what Codex reads of a command that still runs."""

import asyncio
import json
from collections.abc import Callable

from sentinel_tui.agents.blanks import MAX_HELD, ready_length, with_texts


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
            ready = ready_length(held, len(end))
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
