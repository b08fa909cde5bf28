"""Textual's link to the terminal, made to outlast a closed window and bytes that are not UTF-8."""

import io
import os
import select
import signal
from codecs import getincrementaldecoder
from contextlib import suppress
from typing import Any

from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver

POLL_SECONDS = 0.1
READ_BYTES = 4096


class _Output(io.FileIO):
    """The terminal's output, which ignores write errors."""

    def write(self, data: Any) -> int:
        """An error would end Textual's writing thread, and the app would then wait on its full queue for ever."""
        try:
            return super().write(data)
        except OSError:
            return len(data)


class Terminal(LinuxDriver):
    """Textual's driver, with input and output that survive errors."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._file = io.TextIOWrapper(io.BufferedWriter(_Output(1, "w", closefd=False)), "utf-8", "replace")
        self._is_suspended = False

    def suspend_application_mode(self) -> None:
        super().suspend_application_mode()
        self._is_suspended = True

    def resume_application_mode(self) -> None:
        if not self._is_suspended:  # SIGSTOP gives no warning, and the mode must not start twice.
            self.suspend_application_mode()
        self._is_suspended = False
        super().resume_application_mode()

    def write(self, data: str) -> None:
        """While an editor has the terminal, nothing empties the queue of output, and a full one stops the app."""
        if not self._is_suspended:
            super().write(data)

    def run_input_thread(self) -> None:
        parser, decode = XTermParser(self._debug), getincrementaldecoder("utf-8")("replace").decode
        while not self.exit_event.is_set():
            if select.select([self.fileno], [], [], POLL_SECONDS)[0]:
                data = b""
                with suppress(OSError):
                    data = os.read(self.fileno, READ_BYTES)
                if not data:
                    os.kill(os.getpid(), signal.SIGHUP)  # Not every shell passes the terminal's own on.
                    return
                if text := decode(data):
                    for event in parser.feed(text):
                        self.process_message(event)
            else:
                # Only with nothing left to read. On a busy machine, a paste's marker could time out half read.
                for event in parser.tick():
                    self.process_message(event)
