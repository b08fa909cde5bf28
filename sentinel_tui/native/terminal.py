"""The person's terminal: Sentinel's questions before the agent has it, and restoring it afterwards."""

import asyncio
import os
import subprocess
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sentinel_tui.agents.native import PlainCard, Reply
from sentinel_tui.printable import printable

RESET = (
    "\x1b[<u"  # The keyboard protocol.
    "\x1b[>4m"  # Modified keys.
    "\x1b[?1049h\x1b[?1049l"  # The alternate screen. Entered first, or the cursor would go to where it was last saved.
    "\x1b7\x1b[r\x1b8"  # The scrolling region.
    "\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l"  # The mouse.
    "\x1b[?1004l\x1b[?2004l\x1b[?2026l\x1b[?2031l"  # Focus reports, bracketed paste, held output, theme reports.
    "\x1b[0m\x1b[?7h\x1b[?25h\r\n"
)
KILLED = "Sentinel was killed, and its agent with it. Press Enter for your prompt.\r\n"


@contextmanager
def reset_if_killed() -> Iterator[None]:
    """A shell waits on a pipe that only this process holds. It leaves the terminal's modes to the person's shell."""
    # The pause lets the agent be ended first.
    script = 'read -r _ || { sleep 0.5; printf %s "$0"; }'
    command = ["/bin/sh", "-c", script, RESET + KILLED]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd="/", env={}, start_new_session=True) as watcher:
        try:
            yield
        finally:
            watcher.kill()


class Terminal:
    """Remembers the terminal's modes as they are now."""

    def __init__(self) -> None:
        self._modes = termios.tcgetattr(0)

    def say(self, text: str) -> None:
        self._write(printable(text) + "\n")

    async def ask(self, card: PlainCard) -> Reply:
        """Raises EOFError at the end of input."""
        options = {str(number): option for number, option in enumerate(card.options, 1)}
        rows = [f"  {number}  {option.label}" for number, option in options.items()]
        self.say("\n".join(["", f"Sentinel: {card.title}", "", card.text, "", *rows, ""]))
        termios.tcflush(0, termios.TCIFLUSH)  # What was typed before the card showed is no answer to it.
        while True:
            typed = await self._read_line(f"Type 1 to {len(options)}, then Enter: ")
            if option := options.get(typed):
                break
        if option.takes_text:
            return Reply(option.value, await self._read_line("Your text: "))
        return Reply(option.value)

    def restore(self, *, was_left_in_order: bool) -> None:
        """A program that was killed has not switched off what it switched on."""
        with suppress(OSError, termios.error):
            for stream in (0, 1):
                os.set_blocking(stream, True)
            termios.tcsetattr(0, termios.TCSAFLUSH, self._modes)
        if not was_left_in_order:
            self._write(RESET)

    async def _read_line(self, prompt: str) -> str:
        self._write(prompt)
        loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(0, is_ready.set)
        try:
            await is_ready.wait()
        except asyncio.CancelledError:
            self._write("\n")
            raise
        finally:
            loop.remove_reader(0)
        try:
            line = os.read(0, 4096)
        except OSError:
            line = b""
        if not line:
            raise EOFError
        return line.decode(errors="replace").strip()

    def _write(self, text: str) -> None:
        # Not through sys.stdout: once the terminal has gone, Python would fail to flush that at exit.
        with suppress(OSError), open(1, "wb", closefd=False) as stream:
            stream.write(text.encode(errors="backslashreplace"))
