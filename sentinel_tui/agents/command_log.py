"""A command's latest output, which the person can read in a file once the command runs in the background."""

from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from sentinel_tui.clipping import end_of

KEPT_CHARACTERS = 100_000


class CommandLog:
    """Takes output whose secrets are already blanked."""

    def __init__(self) -> None:
        self.text = ""
        self._file: IO[bytes] | None = None

    def add(self, piece: str) -> None:
        self.text += piece
        if len(self.text) > 2 * KEPT_CHARACTERS:
            self.text = end_of(self.text, KEPT_CHARACTERS)
            self._write(self.text, from_start=True)
        else:
            self._write(piece)

    def open_file(self) -> Path:
        """The file follows the output until `close` removes it."""
        self._file = NamedTemporaryFile(prefix="sentinel-", suffix=".log", buffering=0)  # noqa: SIM115
        self._write(self.text)
        return Path(self._file.name)

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(FileNotFoundError):
                file.close()

    def _write(self, text: str, *, from_start: bool = False) -> None:
        if not self._file:
            return
        # A full disk must not end the command.
        with suppress(OSError):
            if from_start:
                self._file.seek(0)
                self._file.truncate()
            self._file.write(text.encode(errors="replace"))
