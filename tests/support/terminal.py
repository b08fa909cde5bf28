"""Drives the `sentinel` command in a real pseudo-terminal.

with Terminal(["--agent", "builtin"], cwd=repo, environment=environment) as terminal:
    terminal.type("fix the bug")
    terminal.press("enter")
    terminal.wait_for("Done.")
    terminal.save(tmp_path / "screen.png")  # or .svg

As with `start_sentinel`, the process is forked. `program=SENTINEL` starts the executable instead.
"""

import codecs
import io
import os
import re
import signal
import subprocess
import termios
import threading
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import pyte
from rich.console import Console
from rich.style import Style
from rich.text import Text

from tests.support.command import SENTINEL
from tests.support.forked import Forked, can_fork
from tests.support.waiting import TIMEOUT, wait_until

KEYS = {
    "enter": "\r",
    "escape": "\x1b",
    "tab": "\t",
    "shift+tab": "\x1b[Z",
    "backspace": "\x7f",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "pageup": "\x1b[5~",
    "pagedown": "\x1b[6~",
    **{f"f{number}": f"\x1bO{letter}" for number, letter in enumerate("PQRS", 1)},
    **{f"ctrl+{chr(ord('a') + offset)}": chr(1 + offset) for offset in range(26)},
}
KEYBOARD_PROTOCOL = re.compile(r"\x1b\[[<>=][\d;]*u")
PRIVATE_MODE = re.compile(r"\x1b\[\?([\d;]+)([hl])")
HANG_UP_SECONDS = 10
MODES_ON_AT_FIRST = {7, 25}  # Line wrap and a visible cursor.
# pyte makes a new cell for each character that it draws, which is a third of its time.
pyte.screens.Char._replace = cache(pyte.screens.Char._replace)


class Terminal:
    def __init__(self, arguments=(), *, cwd, environment, columns=140, rows=45, program=None):
        self.output = ""
        """All that the program wrote, escapes included."""
        self.is_reading = True
        """While False, output is thrown away, so that drawing it here does not slow what is being timed."""
        self._screen = pyte.Screen(columns, rows)
        self._lock = threading.Lock()
        self._lines = {}
        master, far_end = os.openpty()
        self._master = os.fdopen(master, "r+b", buffering=0)
        termios.tcsetwinsize(master, (rows, columns))
        variables = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8", **environment}
        try:
            self._child = _start(program, arguments, cwd, variables, far_end)
        finally:
            os.close(far_end)
        self._screen.write_process_input = self.type  # A program may wait for the answer to a query.
        self.pid = self._child.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def text(self):
        with self._lock:
            for y in self._screen.dirty:
                self._lines[y] = "".join(cell.data for cell in self._row(y)).rstrip()
            self._screen.dirty.clear()
            return "\n".join(self._lines[y] for y in range(self._screen.lines))

    def type(self, text):
        """Takes text or bytes."""
        self._master.write(text.encode() if isinstance(text, str) else text)

    def press(self, *keys):
        for key in keys:
            self.type(key if len(key) == 1 else KEYS[key])

    def wait_for(self, expected, seconds=TIMEOUT):
        """Waits until the screen holds a string or matches a compiled pattern, and returns the match."""
        pattern = re.compile(re.escape(expected)) if isinstance(expected, str) else expected
        return self.wait_until(lambda: pattern.search(self.text), repr(expected), seconds)

    def wait_until(self, condition, what="the condition", seconds=TIMEOUT):
        """Fails with the screen's text when the time is up, or the program has ended."""
        result = None

        def is_over():
            nonlocal result
            has_ended = not self._reader.is_alive()
            result = condition()  # Kept, since it may no longer hold at the next frame.
            return result or has_ended

        with suppress(AssertionError):
            wait_until(is_over, seconds)
        if not result:
            raise AssertionError(f"Waited in vain for {what}. The screen:\n{self.text}")
        return result

    def wait_for_exit(self):
        self.wait_until(lambda: not self._reader.is_alive(), "the program to end")
        return self._child.wait()

    def state(self):
        """What a program must put back: the line settings, the private modes and the keyboard protocol."""
        modes = set(MODES_ON_AT_FIRST)
        for numbers, switch in PRIVATE_MODE.findall(self.output):
            (modes.update if switch == "h" else modes.difference_update)(map(int, numbers.split(";")))
        keyboard = [code for code in KEYBOARD_PROTOCOL.findall(self.output)[-1:] if "<" not in code]
        return termios.tcgetattr(self._master), modes, keyboard

    def save(self, path):
        """Saves the screen with its colours as SVG, or as PNG through `rsvg-convert`."""
        console = Console(width=self._screen.columns, record=True, file=io.StringIO())
        with self._lock:
            for row in map(self._row, range(self._screen.lines)):
                console.print(Text.assemble(*((cell.data, _style(cell)) for cell in row)), no_wrap=True)
        svg = console.export_svg(title="sentinel").encode()
        if Path(path).suffix == ".png":
            subprocess.run(["rsvg-convert", "--output", path], input=svg, check=True)
        else:
            Path(path).write_bytes(svg)

    def hang_up(self):
        """As when the window is closed. The program has time to end in good order."""
        if self._child.poll() is None:
            self._child.send_signal(signal.SIGHUP)
            self._reader.join(HANG_UP_SECONDS)
        self.close()

    def close(self):
        self._child.kill()
        self._child.wait()
        self._reader.join(TIMEOUT)
        self._master.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _row(self, y):
        cells = self._screen.buffer[y]
        return [cells[x] for x in range(self._screen.columns)]

    def _read(self):
        stream = pyte.Stream(self._screen)
        with suppress(OSError):
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            while data := self._master.read(65536):
                if not self.is_reading:
                    continue
                text = decoder.decode(data)
                with self._lock:
                    self.output += text
                    stream.feed(KEYBOARD_PROTOCOL.sub("", text))  # pyte would print these.


def _start(program, arguments, cwd, environment, terminal):
    command = [str(program or SENTINEL), *map(str, arguments)]
    options = {"cwd": cwd, "env": environment, "stdin": terminal, "stdout": terminal, "stderr": terminal}
    if program is None and can_fork(environment):
        return Forked(command, on_terminal=True, **options)
    return subprocess.Popen(command, preexec_fn=partial(os.login_tty, 0), **options)


def _style(cell):
    def colour(name):
        return f"#{name}" if re.fullmatch("[0-9a-f]{6}", name) else re.sub("^bright", "bright_", name)

    fore, back = (colour(name.replace("brown", "yellow")) for name in (cell.fg, cell.bg))
    effects = {"bold": cell.bold, "italic": cell.italics, "underline": cell.underscore, "reverse": cell.reverse}
    return Style(color=fore, bgcolor=back, **effects)
